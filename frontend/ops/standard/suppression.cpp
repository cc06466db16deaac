// NonMaxSuppression. Each class of each image is a *line* of boxes, and all lines advance together:
// an iteration keeps each line's best box and strikes out those that overlap it. So no box is
// sorted, no table of pairs exists, and there are as many iterations as the fullest line has
// detections.
#include <cmath>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

/// Boxes are kept as planes along a first axis: two lower edges, two upper edges, and the area.
constexpr int kUpper = 2;
constexpr int kArea = 4;

Value lengthOf(Builder& b, Value lower, Value upper) { return b.max(b.sub(upper, lower), 0.0); }

/// Turns [count, 4] into planes [5, count].
Value planesOf(Builder& b, Value boxes, bool centered) {
  const Value given = b.permute(boxes, {1, 0});
  const Value first = b.slice(given, 0, 0, 2);
  const Value second = b.slice(given, 0, 2, 2);
  const Value lower = centered ? b.sub(first, b.mul(second, 0.5)) : b.min(first, second);
  const Value upper = centered ? b.add(first, b.mul(second, 0.5)) : b.max(first, second);
  return b.concat({lower, upper, b.reduce(Opcode::Mul, lengthOf(b, lower, upper), {0}, true)}, 0);
}

/// Whether the intersection over the union is above the threshold.
Value overlaps(Builder& b, Value lhs, Value rhs, Value threshold) {
  const auto combined = [&](Opcode opcode, int plane) {
    return b.map(opcode, {rowOf(b, lhs, 0, plane), rowOf(b, rhs, 0, plane)});
  };
  const auto sharedSide = [&](int axis) {
    const Value lower = combined(Opcode::Max, axis);
    return lengthOf(b, lower, combined(Opcode::Min, kUpper + axis));
  };
  const Value height = sharedSide(0);
  const Value shared = b.mul(height, sharedSide(1));
  return b.less(threshold, b.div(shared, b.sub(combined(Opcode::Add, kArea), shared)));
}

/// The boxes that take part, as [images, classes, width].
struct Candidates {
  /// Each one's position among the boxes of all images.
  Value sources;
  Value isAlive;
  Value scores;
};

/// A scalar input, or null if it is absent or empty.
Value optionalScalar(const OnnxNode& node, Builder& b, int index) {
  if (!node.hasInput(index) || elementCount(node.input(index)->shape()) == 0) return nullptr;
  return toScalar(b, node.input(index));
}

/// A detector scores thousands of boxes, of which few pass the threshold. Those are moved to the
/// front of their lines, so that an iteration costs only as much as the fullest line holds.
Candidates candidatesOf(const OnnxNode& node, Builder& b) {
  const Value scores = node.input(1);
  const Shape& shape = scores->shape();
  const Value firstOfImage = alignAt(b, b.iota(shape[0], 0, shape[2]), 0, 3);
  const Value threshold = optionalScalar(node, b, 4);
  if (!threshold) {
    return {b.broadcast(b.add(firstOfImage, b.iota(shape[2])), shape), isEqual(b, scores, scores),
            scores};
  }
  const Value passes = b.less(threshold, scores);
  const Value counts = countAlong(b, passes, {2});
  const Value fullest = b.max(b.reduce(Opcode::Max, counts, {0, 1}), 0.0);
  const Expr width = b.bindDim(fullest, "candidates", {0, shape[2].bounds().max});
  const Value numbers = positionsWhere(b, passes, width);
  return {b.add(firstOfImage, numbers), b.less(b.iota(width), alignAt(b, counts, 0, 3)),
          takeAlong(b, scores, numbers, 2)};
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
  const Shape& given = node.input(1)->shape();
  if (given.size() != 3 || node.input(0)->rank() != 3) {
    refuse("boxes of {} and scores of {} must each have 3 axes", toString(node.input(0)->shape()),
           toString(given));
  }
  const Value boxes =
      b.conform(node.input(0), {given[0], given[2], 4}, "the extents of boxes and scores");
  const Value planes = planesOf(b, mergeLeadingAxes(b, boxes, 2), node.flag("center_point_box"));
  const Candidates all = candidatesOf(node, b);
  const Value rivals = b.gather(planes, all.sources, 1);
  const auto givenOrZero = [&](int index, DType dtype) {
    const Value value = optionalScalar(node, b, index);
    return value ? b.cast(value, dtype) : b.scalar(dtype, 0);
  };
  const Value limit = givenOrZero(2, DType::I64);
  const Value threshold = givenOrZero(3, all.scores->dtype());
  const Shape& shape = all.scores->shape();
  const Expr width = shape[2];

  const auto goesOn = [&](Value isAlive, Expr kept) {
    const Value hasMore = anyAlong(b, isAlive, {0, 1, 2});
    return bothOf(b, hasMore, b.less(b.dimension(kept), limit));
  };
  const auto keepBest = [&](Expr iteration, const Builder::Values& carried) -> Builder::LoopValues {
    const Value isAlive = carried[1];
    const Value top =
        b.reduce(Opcode::Max, onlyWhere(b, isAlive, all.scores, -INFINITY), {2}, true);
    const Value isTop = bothOf(b, isAlive, isEqual(b, all.scores, top));
    const Value places = b.iota(width);
    const Value first =
        b.reduce(Opcode::Min, b.select(isTop, places, b.dimension(width)), {2}, true);
    const Value best = b.min(first, b.dimension(width - 1));
    const Value source = takeAlong(b, all.sources, best, 2);
    const Value isStruck = overlaps(b, rivals, b.gather(planes, source, 1), threshold);
    const Value survives =
        bothOf(b, isAlive, isFalse(b, eitherOf(b, isStruck, isEqual(b, places, best))));
    const Value kept = b.add(carried[2], b.cast(isEqual(b, first, best), DType::I64));
    return {{goesOn(survives, iteration + 1), survives, kept}, {source}};
  };
  const Expr most = mostKept(node, limit);
  const Expr tripCount = min(most, width);
  const Value none = b.broadcast(b.scalar(DType::I64, 0), {shape[0], shape[1], 1});
  const auto [carried, stacked] =
      b.loop(tripCount, {goesOn(all.isAlive, 0), all.isAlive, none}, keepBest, true);

  const Value kept = carried[2];
  const Expr count =
      node.bindExtent(b.reduce(Opcode::Add, kept, {0, 1, 2}), shape[0] * shape[1] * most);
  const Value sources = mergeLeadingAxes(b, b.permute(stacked[0], {1, 2, 0, 3}), 4);
  const Value isKept = mergeLeadingAxes(b, b.less(b.iota(tripCount), kept), 3);
  const Value slots = b.reshape(positionsWhere(b, isKept, count), {count, 1});
  const Value lines = b.div(slots, b.dimension(tripCount));
  const Value classes = b.dimension(shape[1]);
  const Value numbers = b.map(Opcode::Rem, {b.gather(sources, slots, 0), b.dimension(given[2])});
  return b.concat({b.div(lines, classes), b.map(Opcode::Rem, {lines, classes}), numbers}, 1);
}

}  // namespace

Operators suppressionOperators() { return {{"NonMaxSuppression", importNonMaxSuppression}}; }

}  // namespace salicon::frontend
