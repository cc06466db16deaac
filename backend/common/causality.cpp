#include "backend/common/causality.h"

#include <algorithm>

#include "backend/common/attention_operands.h"
#include "ir/graph/viewed.h"

namespace salicon {
namespace {

/// Bounds the search through a mask's operands, which may be shared many times over.
constexpr int kMaxMaskDepth = 12;

/// The position in a view's source, unless the view has padding.
std::optional<Coordinates> throughView(Value node, const Coordinates& at) {
  if (!node->as<View>() || node->asView<Pad>()) return std::nullopt;
  return sourcePosition(node->as<View>()->step, node->operands[0]->shape(), at).coordinates;
}

std::optional<Scalar> asLiteral(Value node) {
  while (node->as<View>() && !node->asView<Pad>()) node = node->operands[0];
  const auto* constant = node->as<Constant>();
  if (!constant || constant->tensor.size() != 1) return std::nullopt;
  return constant->tensor.at(0);
}

/// An element of an I64 tensor that depends on its position alone.
std::optional<Expr> positionalValue(Value node, const Coordinates& at, int depth) {
  if (node->dtype() != DType::I64 || depth > kMaxMaskDepth) return std::nullopt;
  if (const auto* iota = node->as<Iota>()) {
    return iota->start + (at.empty() ? 0 : at[iota->axis]) * iota->step;
  }
  if (const auto source = throughView(node, at)) {
    return positionalValue(node->operands[0], *source, depth + 1);
  }
  if (!node->isMap(Opcode::Add) && !node->isMap(Opcode::Sub)) return std::nullopt;
  const std::optional<Expr> lhs = positionalValue(node->operands[0], at, depth + 1);
  const std::optional<Expr> rhs = positionalValue(node->operands[1], at, depth + 1);
  if (!lhs || !rhs) return std::nullopt;
  return node->isMap(Opcode::Add) ? *lhs + *rhs : *lhs - *rhs;
}

bool hides(const Scalar& element) {
  return element.dtype == DType::Bool ? element.isZero() : element.toDouble() == kHidden;
}

/// Whether a position is on or below the highest diagonal on which the constant shows anything.
Expr isWithinBand(const Tensor& mask, const Coordinates& at) {
  const int64_t columns = mask.extents().back();
  const int64_t rows = mask.extents().end()[-2];
  int64_t highest = -rows;
  for (int64_t line = 0; line * columns < mask.size(); ++line) {
    for (int64_t column = columns - 1; column >= 0 && column - line % rows > highest; --column) {
      if (!hides(mask.at(line * columns + column))) highest = column - line % rows;
    }
  }
  return lessEqual(at.back(), at.end()[-2] + highest);
}

/// A condition without which the mask's element is false, or minus infinity.
Expr mayShow(Value mask, const Coordinates& at, int depth) {
  if (depth > kMaxMaskDepth) return always();
  const auto operand = [&](int index) { return mayShow(mask->operands[index], at, depth + 1); };
  if (const auto source = throughView(mask, at))
    return mayShow(mask->operands[0], *source, depth + 1);
  if (const auto* constant = mask->as<Constant>(); constant && mask->rank() >= 2) {
    return isWithinBand(constant->tensor, at);
  }
  if (mask->isMap(Opcode::And) && mask->dtype() == DType::Bool) return both(operand(0), operand(1));
  if (mask->isMap(Opcode::Select)) {
    const std::optional<Scalar> otherwise = asLiteral(mask->operands[2]);
    return otherwise && hides(*otherwise) ? operand(0) : always();
  }
  if (!mask->isMap(Opcode::Less) && !mask->isMap(Opcode::LessEqual)) return always();
  const std::optional<Expr> lhs = positionalValue(mask->operands[0], at, depth + 1);
  const std::optional<Expr> rhs = positionalValue(mask->operands[1], at, depth + 1);
  if (!lhs || !rhs) return always();
  return mask->isMap(Opcode::Less) ? less(*lhs, *rhs) : lessEqual(*lhs, *rhs);
}

/// The keys that one mask leaves to the queries up to `lastQuery`.
Expr keysLeftBy(Value mask, Expr lastQuery, Expr keys) {
  if (mask->rank() < 2 || mask->shape().back() != keys) return keys;
  const Coordinates at = anyPosition(mask->shape());
  const Expr query = at.end()[-2];
  const Expr key = at.back();
  if (query == 0 || key == 0) return keys;

  const Expr shows = mayShow(mask, at, 0);
  for (Expr condition : shows.kind() == ExprKind::All ? shows.operands() : std::vector{shows}) {
    if (condition.kind() != ExprKind::NonNegative) continue;
    const Expr slack = condition.operands()[0];
    const bool variesByHead =
        std::any_of(at.begin(), at.end() - 2, [&](Expr axis) { return slack.dependsOn(axis); });
    if (variesByHead || strideOf(slack, key) != -1 || strideOf(slack, query).value_or(-1) < 0)
      continue;
    keys = min(keys, max(substitute(slack + key, query, lastQuery) + 1, 0));
  }
  return keys;
}

}  // namespace

Expr keysSeenBy(Value attention, Expr lastQuery) {
  const Expr keys = keyCountOf(attention);
  // A key masked with a finite score still has weight if all the query's keys are masked.
  if (attention->asComposite<Attention>()->masked != kHidden) return keys;
  Expr seen = keys;
  for (Value mask : masksOf(attention)) {
    seen = min(seen, keysLeftBy(mask, lastQuery, keys));
  }
  return seen;
}

}  // namespace salicon
