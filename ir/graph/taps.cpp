#include "ir/graph/taps.h"

#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/graph/indexing.h"
#include "ir/support/error.h"

namespace salicon {

Value extentAs(Builder& b, Expr extent, Value like) {
  return b.cast(b.dimension(extent), like->dtype());
}

Value ramp(Builder& b, Expr count, Value like) { return b.cast(b.iota(count), like->dtype()); }

Value withNewLastAxis(Builder& b, Value value) { return alignAt(b, value, 0, value->rank() + 1); }

Value combineTaps(Builder& b, Opcode combiner, Value pixels, const std::vector<Value>& images,
                  const std::vector<Taps>& taps) {
  const int points = taps[0].indices->rank() - 1;
  const int rank = points + static_cast<int>(taps.size());
  const auto spread = [&](Value table, int i, int toRank) {
    Shape shape = table->shape();
    shape.insert(shape.end() - 1, i, 1);
    return alignAt(b, b.reshape(table, shape), 0, toRank);
  };
  std::vector<Value> positions;
  positions.reserve(images.size() + taps.size());
  for (Value image : images) positions.push_back(alignAt(b, image, 0, rank));
  for (int i = 0; i < std::ssize(taps); ++i) {
    const Expr extent = pixels->shape()[positions.size()];
    b.require(less(0, extent), "the image is empty");
    const Value index = b.max(b.cast(taps[i].indices, DType::I64), 0.0);
    positions.push_back(spread(b.min(index, b.dimension(extent - 1)), i, rank));
  }
  Value terms = b.gather(mergeLeadingAxes(b, pixels, positions.size()),
                         flatIndex(b, positions, pixels->shape()), 0);
  terms = b.cast(terms, taps[0].weights->dtype());
  for (int i = 0; i < std::ssize(taps); ++i) {
    const Value weights = spread(taps[i].weights, i, rank + 1);
    terms = b.select(b.map(Opcode::Equal, weights, 0.0), weights, b.mul(terms, weights));
  }
  return b.reduce(combiner, terms, axesBetween(points, rank));
}

Taps linearTaps(Builder& b, Value position) {
  position = withNewLastAxis(b, position);
  const Value below = b.map(Opcode::Floor, {position});
  const Value fraction = b.sub(position, below);
  const Value offsets = ramp(b, 2, position);
  const Value indices = b.add(below, offsets);
  const Value isBelow = b.map(Opcode::Equal, offsets, 0.0);
  return {indices, b.select(isBelow, b.sub(1.0, fraction), fraction)};
}

Value isBetween(Builder& b, Value x, double lowest, Expr highest) {
  const Value fromLowest = b.map(Opcode::LessEqual, lowest, x);
  return b.map(Opcode::And, {fromLowest, b.map(Opcode::LessEqual, {x, extentAs(b, highest, x)})});
}

Expr extentForLargest(Builder& b, Value counts, int64_t most) {
  const Value largest = b.reduce(Opcode::Max, b.cast(counts, DType::I64), allAxes(counts->rank()));
  return b.bindDim(b.min(b.max(largest, 1.0), static_cast<double>(most)), "samples", {1, most});
}

Taps forBinsAlong(Builder& b, const Taps& taps, int axis) {
  Shape shape{taps.weights->shape()[0], 1, 1,
              elementCount(std::span(taps.weights->shape()).subspan(2))};
  shape[1 + axis] = taps.weights->shape()[1];
  return {b.reshape(taps.indices, shape), b.reshape(taps.weights, shape)};
}

namespace {

/// The taps of all the samples in each bin of each region, along one axis.
Taps alignedTaps(Builder& b, const RoiAlign& pooling, Value start, Value size, int64_t bins,
                 Expr extent) {
  const int64_t ratio = pooling.samples;
  const bool averages = pooling.averages;
  const Value binSize = b.div(size, static_cast<double>(bins));
  const Value binStart = b.add(start, b.mul(binSize, alignAt(b, ramp(b, bins, start), 1, 3)));
  const Value count = ratio > 0 ? b.scalar(start->dtype(), static_cast<double>(ratio))
                                : b.map(Opcode::Ceil, {binSize});
  const Value spacing = b.div(binSize, count);
  Value samples = nullptr;
  if (ratio > 0) {
    samples = ramp(b, ratio, start);
  } else {
    // A bin may be of any size. Its samples are about a pixel apart, and those outside the image
    // are all 0, so it is enough to take them from just before the image to just after it.
    const Value outside = b.map(Opcode::Floor, {b.sub(b.div(b.sub(-1.0, binStart), spacing), 1.0)});
    const Value skipped = b.max(b.min(outside, b.sub(count, 1.0)), 0.0);
    samples = b.add(
        skipped,
        ramp(b, extentForLargest(b, count, mostSamplesAlong(extent.bounds().max).value()), start));
  }
  // A bin that has run out of samples repeats its last one, which a maximum does not notice.
  const Value position =
      b.add(binStart, b.mul(b.add(b.min(samples, b.sub(count, 1.0)), 0.5), spacing));
  const Value exists = b.less(averages ? samples : b.scalar(start->dtype(), 0), count);
  const Value counts = b.map(Opcode::And, {exists, isBetween(b, position, -1, extent)});
  const Value inside = b.max(position, 0.0);
  Taps taps = linearTaps(b, b.min(inside, extentAs(b, extent - 1, start)));
  if (averages) taps.weights = b.div(taps.weights, withNewLastAxis(b, count));
  taps.weights = b.select(withNewLastAxis(b, counts), taps.weights, b.scalar(start->dtype(), 0));
  return taps;
}

}  // namespace

Value define(Builder& b, const RoiAlign& pooling, const std::vector<Value>& operands) {
  const Value image = operands.at(0);
  const auto edge = [&](int index) {
    const Value given = alignAt(b, rowOf(b, operands.at(1), 1, index), 0, 3);
    return b.sub(b.mul(given, pooling.scale), pooling.shifts ? 0.5 : 0.0);
  };
  std::vector<Taps> taps;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t bins = axis == 0 ? pooling.rows : pooling.columns;
    if (bins < 1) refuse("its output has {} bins, but needs at least 1", bins);
    const Value start = edge(1 - axis);
    const Value size = b.sub(edge(3 - axis), start);
    const Taps own = alignedTaps(b, pooling, start, pooling.shifts ? size : b.max(size, 1.0), bins,
                                 image->shape()[2 + axis]);
    taps.push_back(forBinsAlong(b, own, axis));
  }
  return combineTaps(b, pooling.averages ? Opcode::Add : Opcode::Max, moveAxis(b, image, 1, 3),
                     {operands.at(2)}, taps);
}

}  // namespace salicon
