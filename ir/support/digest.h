#pragma once

#include <cstdint>
#include <string_view>

namespace salicon {

/// XXH3, which stored formats rely on. It tells different bytes apart, but not forged ones.
uint64_t digestOf(std::string_view bytes);

}  // namespace salicon
