// NonMaxSuppression. Each class of each image is a *line* of boxes, and all lines advance together:
// a turn keeps each line's best box and strikes out those that overlap it. So no box is sorted, no
// table of pairs exists, and there are as many turns as the fullest line has detections.
#include <array>
#include <cmath>

#include "frontend/operators/conditions.h"
#include "frontend/operators/indices.h"
#include "frontend/operators/support.h"

namespace salicon::frontend {
namespace {

/// A box's lower and upper edge along each of the two axes.
struct Boxes {
  std::array<Value, 2> low;
  std::array<Value, 2> high;

  Boxes map(const std::function<Value(Value)>& function) const {
    return {{function(low[0]), function(low[1])}, {function(high[0]), function(high[1])}};
  }
};

Boxes edgesOf(Builder& b, Value boxes, bool centred) {
  Boxes edges{};
  for (int i = 0; i < 2; ++i) {
    const Value first = rowOf(b, boxes, 2, i);
    const Value second = rowOf(b, boxes, 2, i + 2);
    edges.low[i] = centred ? b.sub(first, b.mul(second, 0.5)) : b.min(first, second);
    edges.high[i] = centred ? b.add(first, b.mul(second, 0.5)) : b.max(first, second);
  }
  return edges;
}

Value areaOf(Builder& b, const Boxes& boxes) {
  const auto side = [&](int i) { return b.max(b.sub(boxes.high[i], boxes.low[i]), 0.0); };
  const Value height = side(0);
  return b.mul(height, side(1));
}

/// Whether the intersection over the union is above the threshold.
Value overlaps(Builder& b, const Boxes& lhs, const Boxes& rhs, Value threshold) {
  const Boxes common{{b.max(lhs.low[0], rhs.low[0]), b.max(lhs.low[1], rhs.low[1])},
                     {b.min(lhs.high[0], rhs.high[0]), b.min(lhs.high[1], rhs.high[1])}};
  const Value shared = areaOf(b, common);
  const Value own = areaOf(b, lhs);
  const Value joint = b.sub(b.add(own, areaOf(b, rhs)), shared);
  return b.less(threshold, b.div(shared, joint));
}

/// The boxes that take part, as [images, classes, width], with their numbers in the input.
struct Candidates {
  Value numbers;
  Value isAlive;
  Value scores;
  Boxes boxes;
};

/// A scalar input, or null if it is absent or empty.
Value optionalScalar(const OnnxNode& node, Builder& b, int index) {
  if (!node.hasInput(index) || elementCount(node.input(index)->shape()) == 0) return nullptr;
  return toScalar(b, node.input(index));
}

/// A detector scores thousands of boxes, of which few pass the threshold. Those are moved to the
/// front of their lines, so that a turn costs only as much as the fullest line holds.
Candidates candidatesOf(const OnnxNode& node, Builder& b) {
  const Value scores = node.input(1);
  if (scores->rank() != 3 || node.input(0)->rank() != 3) {
    refuse("boxes of {} and scores of {} must each have 3 axes", toString(node.input(0)->shape()),
           toString(scores->shape()));
  }
  const Shape& shape = scores->shape();
  const Boxes boxes = edgesOf(
      b, b.conform(node.input(0), {shape[0], shape[2], 4}, "the extents of boxes and scores"),
      node.flag("center_point_box"));
  const Value threshold = optionalScalar(node, b, 4);
  if (!threshold) {
    return {b.broadcast(b.iota(shape[2]), shape), isEqual(b, scores, scores), scores,
            boxes.map([&](Value edge) {
              return b.broadcast(b.reshape(edge, {shape[0], 1, shape[2]}), shape);
            })};
  }
  const Value passes = b.less(threshold, scores);
  const Value counts = countAlong(b, passes, {2});
  const Value fullest = b.max(b.reduce(Opcode::Max, counts, {0, 1}), 0.0);
  const Expr width = b.bindDim(fullest, "candidates", {0, shape[2].bounds().max});
  const Value numbers = positionsWhere(b, passes, width);
  const Value images = positionsAlong(b, numbers, 0);
  return {numbers, b.less(b.iota(width), alignAt(b, counts, 0, 3)),
          takeAlong(b, scores, numbers, 2), boxes.map([&](Value edge) {
            return gatherPositions(b, edge, {images, numbers}, numbers->shape());
          })};
}

/// The most boxes that a line can keep, as far as that is known when compiling.
Expr mostKept(const OnnxNode& node, Value limit) {
  const Expr boxes = node.input(1)->shape()[2];
  const std::optional<Elements> known = node.knownElements(limit);
  if (!known) return boxes;
  // Exporters write "no limit" as the largest integer, which no difference could hold.
  const Expr given = known->front();
  return given.bounds().min >= boxes.bounds().max ? boxes : min(boxes, max(given, 0));
}

Value importNonMaxSuppression(const OnnxNode& node, Builder& b) {
  const Candidates all = candidatesOf(node, b);
  const auto givenOrZero = [&](int index, DType dtype) {
    const Value given = optionalScalar(node, b, index);
    return given ? b.cast(given, dtype) : b.scalar(dtype, 0);
  };
  const Value limit = givenOrZero(2, DType::I64);
  const Value threshold = givenOrZero(3, all.scores->dtype());
  const Shape& shape = all.scores->shape();
  const Expr width = shape[2];

  const auto goesOn = [&](Value isAlive, Expr kept) {
    const Value hasMore = anyAlong(b, isAlive, {0, 1, 2});
    return bothOf(b, hasMore, b.less(b.dimension(kept), limit));
  };
  const auto keepBest = [&](Expr turn, const Builder::Values& carried) -> Builder::LoopValues {
    const Value isAlive = carried[1];
    const Value top =
        b.reduce(Opcode::Max, onlyWhere(b, isAlive, all.scores, -INFINITY), {2}, true);
    const Value isTop = bothOf(b, isAlive, isEqual(b, all.scores, top));
    const Value places = b.iota(width);
    const Value first =
        b.reduce(Opcode::Min, b.select(isTop, places, b.dimension(width)), {2}, true);
    const Value best = b.min(first, b.dimension(width - 1));
    const auto ofBest = [&](Value value) { return takeAlong(b, value, best, 2); };
    const Value isStruck = overlaps(b, all.boxes, all.boxes.map(ofBest), threshold);
    const Value survives =
        bothOf(b, isAlive, isFalse(b, eitherOf(b, isStruck, isEqual(b, places, best))));
    const Value kept = b.add(carried[2], b.cast(isEqual(b, first, best), DType::I64));
    return {{goesOn(survives, turn + 1), survives, kept}, {ofBest(all.numbers)}};
  };
  const Expr most = mostKept(node, limit);
  const Expr turns = min(most, width);
  const Value none = b.broadcast(b.scalar(DType::I64, 0), {shape[0], shape[1], 1});
  const auto [carried, stacked] =
      b.loop(turns, {goesOn(all.isAlive, 0), all.isAlive, none}, keepBest, true);

  const Value kept = carried[2];
  const Expr count =
      node.bindExtent(b.reduce(Opcode::Add, kept, {0, 1, 2}), shape[0] * shape[1] * most);
  const Value numbers = mergeLeadingAxes(b, b.permute(stacked[0], {1, 2, 0, 3}), 4);
  const Value isKept = mergeLeadingAxes(b, b.less(b.iota(turns), kept), 3);
  const Value slots = b.reshape(positionsWhere(b, isKept, count), {count, 1});
  const Value lines = b.div(slots, b.dimension(turns));
  const Value classes = b.dimension(shape[1]);
  return b.concat(
      {b.div(lines, classes), b.map(Opcode::Rem, {lines, classes}), b.gather(numbers, slots, 0)},
      1);
}

}  // namespace

Operators suppressionOperators() { return {{"NonMaxSuppression", importNonMaxSuppression}}; }

}  // namespace salicon::frontend
