#include "backend/common/causality.h"

#include <algorithm>
#include <cstring>

#include "backend/common/attention_operands.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weight_guards.h"

namespace salicon {
namespace {

/// Bounds the search through a mask's operands, which may be shared many times over.
constexpr int kMaxMaskDepth = 12;

/// The position in a view's source, unless the view has padding.
std::optional<Coordinates> throughView(Value node, const Coordinates& at) {
  if (!node->as<View>() || node->asView<Pad>()) return std::nullopt;
  return sourcePosition(node->as<View>()->step, node->operands[0]->shape(), at).coordinates;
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

/// Whether a mask's element takes all weight from its key, or leaves the score as it is.
bool hides(const Scalar& element) {
  return element.dtype == DType::Bool ? element.isZero() : element.toDouble() == kHidden;
}
bool isTransparent(const Scalar& element) {
  return element.isZero() != (element.dtype == DType::Bool);
}

/// What all the elements of a constant do that have the same column less row.
class Diagonals {
 public:
  explicit Diagonals(const Tensor& mask)
      : rows_(mask.extents().end()[-2]), diagonals_(rows_ + mask.extents().back() - 1) {
    const int64_t columns = mask.extents().back();
    const int64_t bytes = bytesOf(mask.dtype());
    for (int64_t line = 0; line * columns < mask.size(); ++line) {
      // Most masks' rows are the row above moved along by one, and so add only their first element.
      const int64_t row = line % rows_;
      const std::byte* first = mask.data() + line * columns * bytes;
      const bool isMoved = row > 0 && std::memcmp(first + bytes, first - columns * bytes,
                                                  (columns - 1) * bytes) == 0;
      for (int64_t column = 0; column < (isMoved ? 1 : columns); ++column) {
        Diagonal& diagonal = diagonals_[column - row + rows_ - 1];
        if (!diagonal.hides && !diagonal.isTransparent) continue;
        const Scalar element = mask.at(line * columns + column);
        diagonal.hides &= hides(element);
        diagonal.isTransparent &= isTransparent(element);
      }
    }
  }

  struct Diagonal {
    bool hides = true;
    bool isTransparent = true;
  };
  const Diagonal& operator[](int64_t offset) const { return diagonals_[offset + rows_ - 1]; }

 private:
  int64_t rows_;
  std::vector<Diagonal> diagonals_;
};

/// Two conditions on the position of a mask's element.
struct Visibility {
  /// Without this, the element hides its key.
  Expr mayShow = always();
  /// With this, it is transparent.
  Expr surelyShows = 0;
};

Visibility visibilityOf(const Tensor& mask, const Coordinates& at) {
  if (mask.size() == 1) return {hides(mask.at(0)) ? 0 : 1, isTransparent(mask.at(0)) ? 1 : 0};
  if (mask.size() == 0 || at.size() < 2) return {};
  const auto isWithin = [&](int64_t lowest, int64_t highest) {
    const Expr diagonal = at.back() - at.end()[-2];
    return both(lessEqual(lowest, diagonal), lessEqual(diagonal, highest));
  };
  const Diagonals diagonals(mask);
  int64_t lowest = 1 - mask.extents().end()[-2];
  int64_t highest = mask.extents().back() - 1;
  while (lowest <= highest && diagonals[lowest].hides) ++lowest;
  while (lowest <= highest && diagonals[highest].hides) --highest;
  if (lowest > highest) return {0, 0};
  // The transparent diagonals around the main one, or around the nearest that shows anything.
  int64_t above = std::min(std::max<int64_t>(lowest, 0), highest);
  int64_t below = above - 1;
  while (above <= highest && diagonals[above].isTransparent) ++above;
  while (below >= lowest && diagonals[below].isTransparent) --below;
  return {isWithin(lowest, highest), below + 1 < above ? isWithin(below + 1, above - 1) : 0};
}

/// A table that hides nothing may be a bias, however many zeros it has now.
bool mayBeLearnt(const Tensor& mask) {
  if (mask.size() == 1) return !hides(mask.at(0)) && !isTransparent(mask.at(0));
  return visibilityOf(mask, anyPosition(mask.type().shape)).mayShow == always();
}

Visibility opposite(const Visibility& condition) {
  return {negate(condition.surelyShows), negate(condition.mayShow)};
}

Visibility intersection(const Visibility& lhs, const Visibility& rhs) {
  return {both(lhs.mayShow, rhs.mayShow), both(lhs.surelyShows, rhs.surelyShows)};
}

/// Of a Select, given that of its three operands.
Visibility choice(const Visibility& condition, const Visibility& ifTrue,
                  const Visibility& ifFalse) {
  const Visibility first = intersection(condition, ifTrue);
  const Visibility second = intersection(opposite(condition), ifFalse);
  return {first.mayShow == 0    ? second.mayShow
          : second.mayShow == 0 ? first.mayShow
                                : always(),
          first.surelyShows == 0 ? second.surelyShows : first.surelyShows};
}

Visibility visibilityOf(Value mask, const Coordinates& at, int depth = 0) {
  if (depth > kMaxMaskDepth) return {};
  const auto operand = [&](int i) { return visibilityOf(mask->operands[i], at, depth + 1); };
  if (const auto source = throughView(mask, at))
    return visibilityOf(mask->operands[0], *source, depth + 1);
  if (const auto* constant = mask->as<Constant>()) {
    if (mask->isReplaceable && mayBeLearnt(constant->tensor)) return {};
    pin(mask);
    return visibilityOf(constant->tensor, at);
  }
  if (mask->isMap(Opcode::Select)) return choice(operand(0), operand(1), operand(2));
  if (mask->dtype() != DType::Bool) return {};
  if (mask->isMap(Opcode::And)) return intersection(operand(0), operand(1));
  if (mask->isMap(Opcode::Not)) return opposite(operand(0));
  if (!mask->isMap(Opcode::Less) && !mask->isMap(Opcode::LessEqual)) return {};
  const std::optional<Expr> lhs = positionalValue(mask->operands[0], at, depth + 1);
  const std::optional<Expr> rhs = positionalValue(mask->operands[1], at, depth + 1);
  if (!lhs || !rhs) return {};
  const Expr holds = mask->isMap(Opcode::Less) ? less(*lhs, *rhs) : lessEqual(*lhs, *rhs);
  return {holds, holds};
}

/// The condition `offset + perQuery * query + perKey * key >= 0`.
struct HalfPlane {
  Expr offset;
  int64_t perQuery = 0;
  int64_t perKey = 0;
};

/// A condition on a mask's position `at`, as the conditions that must all hold. Those that are no
/// half-planes, or that differ from head to head, are empty.
std::vector<std::optional<HalfPlane>> halfPlanesOf(Expr conjunction, const Coordinates& at) {
  const auto halfPlaneOf = [&](Expr condition) -> std::optional<HalfPlane> {
    if (condition.isConstant()) return HalfPlane{condition - 1};
    if (condition.kind() != ExprKind::NonNegative) return std::nullopt;
    HalfPlane plane{condition.operands()[0]};
    for (size_t fromEnd = 1; fromEnd <= at.size(); ++fromEnd) {
      const Expr axis = at[at.size() - fromEnd];
      if (axis.isConstant() || !plane.offset.dependsOn(axis)) continue;
      const std::optional<int64_t> stride = strideOf(plane.offset, axis);
      if (!stride || fromEnd > 2) return std::nullopt;
      (fromEnd == 1 ? plane.perKey : plane.perQuery) = *stride;
      plane.offset = substitute(plane.offset, axis, 0);
    }
    return plane;
  };
  if (conjunction.kind() != ExprKind::All) return {halfPlaneOf(conjunction)};
  std::vector<std::optional<HalfPlane>> planes;
  std::ranges::transform(conjunction.operands(), std::back_inserter(planes), halfPlaneOf);
  return planes;
}

Expr leastProduct(int64_t factor, const IndexRange& range) {
  return factor * (factor > 0 ? range.first : range.end - 1);
}

}  // namespace

IndexRange keysSeenBy(Value attention, const IndexRange& queries) {
  IndexRange seen{0, keyCountOf(attention)};
  // A key masked with a finite score still has weight if all the query's keys are masked.
  if (attentionOf(attention).masked != kHidden) return seen;
  for (Value mask : masksOf(attention)) {
    const Coordinates at = anyPosition(mask->shape());
    for (const auto& plane : halfPlanesOf(visibilityOf(mask, at).mayShow, at)) {
      if (!plane) continue;
      const Expr most = plane->offset - leastProduct(-plane->perQuery, queries);
      if (plane->perKey == -1) seen.end = min(seen.end, max(most + 1, 0));
      if (plane->perKey == 1) seen.first = max(seen.first, -most);
    }
  }
  return seen;
}

std::optional<Expr> conditionOf(Value mask, const Coordinates& at) {
  const Visibility visibility = visibilityOf(mask, at);
  if (visibility.mayShow != visibility.surelyShows) return std::nullopt;
  return visibility.mayShow;
}

Expr leavesUnchanged(Value mask, const IndexRange& queries, const IndexRange& keys) {
  const Coordinates at = anyPosition(mask->shape());
  Expr holds = always();
  for (const auto& plane : halfPlanesOf(visibilityOf(mask, at).surelyShows, at)) {
    if (!plane) return 0;
    holds = both(holds, lessEqual(0, plane->offset + leastProduct(plane->perQuery, queries) +
                                         leastProduct(plane->perKey, keys)));
  }
  return holds;
}

}  // namespace salicon
