#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/expr/expr.h"

namespace salicon {

/// "640 B", "44.6 MiB"
std::string formatBytes(int64_t bytes);

/// "8.21 GFLOP"
std::string formatFlops(double flops);

/// As `--dim` and `--shape` take them: "1..8", "1..8x3x224x224".
std::string formatBounds(Interval bounds);
std::string formatShape(const std::vector<Interval>& shape);

/// An entry of a summary. The lines of its value stand beside the label, one below the other.
std::string labelled(std::string_view label, std::string_view value);

/// The items with commas between them, on lines that fit beside a label.
std::string wrapped(const std::vector<std::string>& items);

/// Escapes control characters other than line breaks, so that a model's names cannot drive the
/// terminal.
std::string printable(std::string_view text);

}  // namespace salicon
