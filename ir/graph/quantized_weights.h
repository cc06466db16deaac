#pragma once

#include <optional>

#include "ir/graph/viewed.h"

namespace salicon {

/// Weights that are `(codes - zero) * scale`, with unsigned codes of 2, 4 or 8 bits. They are
/// found before they are packed and after.
struct QuantizedWeights {
  static std::optional<QuantizedWeights> of(Value operand);

  /// Shows the three as the operand.
  Viewed viewed;
  Value codes = nullptr;
  /// These two are F32.
  Value zero = nullptr;
  Value scale = nullptr;

  int bits() const { return bitsOf(codes->dtype()); }

  /// The zero point, if it is one whole number for all the codes.
  std::optional<int64_t> commonZero() const;

  /// Whether the scale and the zero point at a position of the operand stay the same as `symbol`
  /// varies.
  bool sharesParameters(Coordinates position, Expr symbol) const;
};

}  // namespace salicon
