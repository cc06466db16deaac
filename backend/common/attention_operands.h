#pragma once

#include <limits>

#include "backend/common/lowering.h"

// How both targets read the operands of an Attention.
namespace salicon {

/// The score of a key that has no weight.
inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// Of an Attention, or of a part of its gradient. The functions that follow take either.
inline const Attention& attentionOf(Value node) {
  const auto* gradient = node->asComposite<AttentionGradient>();
  return gradient ? gradient->attention : *node->asComposite<Attention>();
}

/// The queries, the keys and the values come first. The masks follow, and then any sinks.
inline std::span<const Value> matricesOf(Value attention) {
  const auto* gradient = attention->asComposite<AttentionGradient>();
  return std::span(attention->operands).first(gradient ? gradient->matrices() : 3);
}
/// Null if it has none.
inline Value sinksOf(Value attention) {
  return attentionOf(attention).hasSinks ? attention->operands.back() : nullptr;
}
inline std::span<const Value> masksOf(Value attention) {
  const auto* gradient = attention->asComposite<AttentionGradient>();
  const size_t after = gradient ? gradient->operandsAfterMasks() : sinksOf(attention) ? 1 : 0;
  return std::span(attention->operands)
      .first(attention->operands.size() - after)
      .subspan(matricesOf(attention).size());
}

inline Expr rowsOf(Value matrices) { return matrices->shape().end()[-2]; }
inline Expr keyCountOf(Value attention) { return rowsOf(attention->operands[1]); }

inline Coordinates inHead(Coordinates head, Expr row, Expr column) {
  head.insert(head.end(), {row, column});
  return head;
}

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
