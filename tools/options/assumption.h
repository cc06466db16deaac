#pragma once

#include <string>

#include "tools/options/dimensions.h"

namespace salicon {

/// The condition that an `--assume` states:
///
///     conditions  = comparisons { ("," | "&&" | "and") comparisons }
///     comparisons = sum ("<" | "<=" | ">" | ">=" | "==" | "!=") sum { the same again }
///     sum         = product { ("+" | "-") product }
///     product     = factor { ("*" | "/" | "%") factor }
///     factor      = NUMBER | NAME | '"' NAME '"' | "-" factor | "(" sum ")"
///                 | ("min" | "max") "(" sum "," sum ")"
///
/// A NAME is the longest of the model's dimensions that fits, whatever characters it holds.
/// Throws a usage error for wrong syntax, and Error for what is wrong only for this model.
Expr parseAssumption(const std::string& text, const Dimensions& dimensions);

}  // namespace salicon
