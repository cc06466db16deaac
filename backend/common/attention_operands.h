#pragma once

#include <limits>

#include "backend/common/lowering.h"

// How both targets read the operands of an Attention.
namespace salicon {

/// The score of a key that has no weight.
inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The queries, the keys and the values come first. The masks follow, and then any sinks.
inline std::span<const Value> matricesOf(Value attention) {
  return std::span(attention->operands).first(3);
}
/// Null if it has none.
inline Value sinksOf(Value attention) {
  return attention->asComposite<Attention>()->hasSinks ? attention->operands.back() : nullptr;
}
inline std::span<const Value> masksOf(Value attention) {
  const size_t end = attention->operands.size() - (sinksOf(attention) ? 1 : 0);
  return std::span(attention->operands).first(end).subspan(3);
}

inline Expr keyCountOf(Value attention) { return attention->operands[1]->shape().end()[-2]; }

/// A position among the Attention's own axes, in an operand that is broadcast as NumPy does.
Coordinates positionIn(Value operand, Coordinates position);

/// The scores, before any mask, of these products of queries and keys.
kernel::Vector scaleAndCap(const Attention& attention, const kernel::Vector& products);

/// The elements of a mask or of the sinks, at a position among the Attention's own axes.
kernel::Vector readBroadcast(Lowering& lowering, Value operand, MaskedIndex maskedIndex);

/// The same for a mask, which is computed from the position if that is all it depends on.
kernel::Vector readMask(Lowering& lowering, Value mask, const MaskedIndex& maskedIndex);

/// The scores, times `scale`, after a mask with these elements.
kernel::Vector applyMask(const Attention& attention, const kernel::Vector& scores,
                         const kernel::Vector& mask, double scale = 1);

}  // namespace salicon
