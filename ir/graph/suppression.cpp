// The meaning of NonMaxSuppression. All lines advance together: an iteration keeps each line's best
// box, and strikes out those that overlap it.
#include <cmath>

#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/graph/indexing.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// Corners, with the two coordinates along a fourth axis.
struct Boxes {
  Value lower;
  Value upper;

  Value area(Builder& b) const {
    const Value sides = b.max(b.sub(upper, lower), 0.0);
    return b.mul(rowOf(b, sides, 3, 0), rowOf(b, sides, 3, 1));
  }
};

Value intersectionOverUnion(Builder& b, const Boxes& lhs, const Boxes& rhs) {
  const Value shared = Boxes{b.max(lhs.lower, rhs.lower), b.min(lhs.upper, rhs.upper)}.area(b);
  const Value first = lhs.area(b);
  return b.div(shared, b.sub(b.add(first, rhs.area(b)), shared));
}

}  // namespace

Value define(Builder& b, const NonMaxSuppression& nms, const std::vector<Value>& operands) {
  if (operands.size() < 5 || operands[2]->rank() != 3) refuse("these are not boxes and scores");
  const Value scores = operands[2];
  const Value limit = operands[3];
  const Shape& shape = scores->shape();
  const Expr width = shape[2];
  const Boxes all{withAxis(b, operands[0], 1), withAxis(b, operands[1], 1)};

  const auto goesOn = [&](Value isAlive, Expr kept) {
    const Value any = b.reduce(Opcode::Max, b.cast(isAlive, DType::U8), {0, 1, 2});
    return b.map(Opcode::And, {b.cast(any, DType::Bool), b.less(b.dimension(kept), limit)});
  };
  const auto keepBest = [&](Expr iteration, const Builder::Values& carried) -> Builder::LoopValues {
    const Value isAlive = carried[1];
    const Value living = b.select(isAlive, scores, b.scalar(scores->dtype(), -HUGE_VAL));
    const Value top = b.reduce(Opcode::Max, living, {2}, true);
    const Value isTop = b.map(Opcode::And, {isAlive, b.map(Opcode::Equal, {scores, top})});
    const Value places = b.iota(width);
    const Value first =
        b.reduce(Opcode::Min, b.select(isTop, places, b.dimension(width)), {2}, true);
    const Value best = b.min(first, b.dimension(width - 1));
    const auto ofBest = [&](Value corners) {
      return withAxis(b, takeAlong(b, corners, rowOf(b, best, 2, 0), 1), 2);
    };
    const Value overlap = intersectionOverUnion(b, all, {ofBest(operands[0]), ofBest(operands[1])});
    const Value isStruck = b.less(operands[4], overlap);
    const Value leaves = b.map(Opcode::Or, {isStruck, b.map(Opcode::Equal, {places, best})});
    const Value survives = b.map(Opcode::And, {isAlive, b.map(Opcode::Not, {leaves})});
    const Value kept = b.add(carried[2], b.cast(b.map(Opcode::Equal, {first, best}), DType::I64));
    return {{goesOn(survives, iteration + 1), survives, kept}, {rowOf(b, best, 2, 0)}};
  };
  const Value takesPart =
      operands.size() > 5 ? b.less(operands[5], scores) : b.map(Opcode::Equal, {scores, scores});
  const Value none = b.broadcast(b.dimension(0), {shape[0], shape[1], 1});
  const auto [carried, stacked] =
      b.loop(nms.most, {goesOn(takesPart, 0), takesPart, none}, keepBest, true);

  const Value kept = carried[2];
  const Value numbers = moveAxis(b, stacked[0], 0, 2);
  const Value isKept = b.less(positionsAlong(b, numbers, 2), kept);
  return b.cast(b.concat({kept, b.select(isKept, numbers, b.dimension(0))}, 2), DType::I32);
}

}  // namespace salicon
