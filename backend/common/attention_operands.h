#pragma once

#include <limits>

#include "backend/common/lowering.h"

// How both targets read the operands of an Attention.
namespace salicon {

/// The score of a key that has no weight.
inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The queries, the keys and the values come first. Any further operands are masks.
inline std::span<const Value> matricesOf(Value attention) {
  return std::span(attention->operands).first(3);
}
inline std::span<const Value> masksOf(Value attention) {
  return std::span(attention->operands).subspan(3);
}

inline Expr keyCountOf(Value attention) { return attention->operands[1]->shape().end()[-2]; }

/// A position among the Attention's own axes, in an operand that is broadcast as NumPy does.
Coordinates positionIn(Value operand, Coordinates position);

/// The scores at `maskedIndex`, after each of the masks of the group's anchor.
kernel::Vector maskScores(Lowering& lowering, const MaskedIndex& maskedIndex,
                          kernel::Vector scores);

}  // namespace salicon
