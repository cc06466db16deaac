#pragma once

#include <optional>
#include <vector>

#include "ir/types/opcode.h"

namespace salicon::frontend {

/// The exact value of one element, as an expression over the dimensions. Only a float has a
/// denominator other than 1: exporters write sizes such as `ceil(height / 2)` in floats.
struct Fraction {
  Expr numerator;
  int64_t denominator = 1;
};

std::optional<Fraction> toFraction(const Scalar& scalar);

/// The result of type `dtype`, if it is an expression and the operation neither wraps nor rounds in
/// a way that could change a whole number derived from it.
std::optional<Fraction> apply(Opcode opcode, DType dtype, const std::vector<Fraction>& operands);

}  // namespace salicon::frontend
