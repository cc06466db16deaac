#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace salicon {

/// "640 B", "44.6 MiB"
std::string formatBytes(int64_t bytes);

/// Escapes control characters other than line breaks, so that a model's names cannot drive the
/// terminal.
std::string printable(std::string_view text);

}  // namespace salicon
