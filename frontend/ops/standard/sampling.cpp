// Operators that read an image at positions that are data, through taps (ir/graph/taps.h).
#include <cmath>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "frontend/ops/standard/windows.h"
#include "ir/graph/taps.h"

namespace salicon::frontend {
namespace {

Value channelsLast(Builder& b, Value image) { return moveAxis(b, image, 1, image->rank() - 1); }
Value channelsFirst(Builder& b, Value image) { return moveAxis(b, image, image->rank() - 1, 1); }

Taps nearestTaps(Builder& b, Value position) {
  const Value index = withNewLastAxis(b, b.map(Opcode::Round, {position}));
  return {index, b.broadcast(b.scalar(position->dtype(), 1), index->shape())};
}

/// Keys' cubic.
Taps cubicTaps(Builder& b, Value position) {
  constexpr double kA = -0.75;
  position = withNewLastAxis(b, position);
  const Value below = b.map(Opcode::Floor, {position});
  const Value offsets = b.sub(ramp(b, 4, position), 1.0);
  const Value d = b.map(Opcode::Abs, {b.sub(b.sub(position, below), offsets)});
  const Value near = b.add(b.mul(b.mul(b.sub(b.mul(d, kA + 2), kA + 3), d), d), 1.0);
  const Value beyond = b.sub(d, 2.0);
  const Value far = b.mul(b.mul(b.mul(b.sub(d, 1.0), kA), beyond), beyond);
  return {b.add(below, offsets), b.select(b.less(d, 1.0), near, far)};
}

Taps zeroOutside(Builder& b, const Taps& taps, Expr extent) {
  return {taps.indices, onlyWhere(b, isBetween(b, taps.indices, 0, extent - 1), taps.weights)};
}

/// Folds a position into the interval of this length that starts at `low`.
Value reflect(Builder& b, Value x, double low, Expr length) {
  const Value period = extentAs(b, max(2 * length, 1), x);
  const Value phase = b.map(Opcode::Rem, {b.map(Opcode::Abs, {b.sub(x, low)}), period});
  return b.add(b.min(phase, b.sub(period, phase)), low);
}

Value importGridSample(const OnnxNode& node, Builder& b) {
  const Value image = node.input(0, 3);
  const int spatial = image->rank() - 2;
  const DType given = node.input(1)->dtype();
  const bool isWide =
      given == DType::F64 || bytesOf(image->dtype()) > (isFloat(image->dtype()) ? 4 : 2);
  Value grid = b.cast(node.input(1), isWide ? DType::F64 : DType::F32);
  if (grid->rank() != image->rank() || grid->shape().back() != spatial) {
    refuse("a grid of {} does not suit an image of {}", toString(grid->shape()),
           toString(image->shape()));
  }
  Shape shape = grid->shape();
  shape[0] = image->shape()[0];
  grid = b.conform(grid, shape, "the batches of the image and the grid");
  const std::string mode =
      node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool alignsCorners = node.flag("align_corners");

  std::vector<Taps> taps;
  for (int i = 0; i < spatial; ++i) {
    // The grid lists the last axis first, and runs from -1 to 1 over `length` pixels.
    const Expr extent = image->shape()[2 + i];
    const Expr length = alignsCorners ? extent - 1 : extent;
    const double low = alignsCorners ? 0 : -0.5;
    const Value unit = b.mul(b.add(rowOf(b, grid, spatial + 1, spatial - 1 - i), 1.0), 0.5);
    const Value position = b.add(b.mul(unit, extentAs(b, length, grid)), low);
    Taps own = (mode == "nearest"          ? nearestTaps
                : mode.ends_with("linear") ? linearTaps
                                           : cubicTaps)(b, position);
    if (padding == "zeros") own = zeroOutside(b, own, extent);
    if (padding == "reflection") own.indices = reflect(b, own.indices, low, length);
    taps.push_back(own);
  }
  // With a pixel's channels together in memory, a tap reads them as vectors. That repays moving
  // them there and back unless they are few, or the points are.
  constexpr int64_t kFewestChannels = 2;
  const auto mostElements = [](Value all) { return elementCount(all->shape()).bounds().max; };
  const bool movesChannels =
      image->shape()[1].bounds().max >= kFewestChannels &&
      mostElements(grid) * 4 >= mostElements(image) / image->shape()[1].bounds().max;
  const auto moved = [&](Value value) { return movesChannels ? b.materialize(value) : value; };
  const Value sampled =
      combineTaps(b, Opcode::Add, moved(channelsLast(b, image)), {b.iota(shape[0])}, taps);
  return channelsFirst(b, moved(b.cast(sampled, image->dtype())));
}

void requireRegions(const OnnxNode& node, int64_t width) {
  const Value regions = node.input(1);
  if (node.input(0)->rank() == 4 && regions->rank() == 2 && regions->shape()[1] == width) return;
  refuse("regions of {} do not suit an image of {}", toString(regions->shape()),
         toString(node.input(0)->shape()));
}

Value importRoiAlign(const OnnxNode& node, Builder& b) {
  const Value image = node.input(0);
  requireRegions(node, 4);
  const RoiAlign pooling{.rows = node.integer("output_height", 1),
                         .columns = node.integer("output_width", 1),
                         .samples = std::max<int64_t>(node.integer("sampling_ratio", 0), 0),
                         .scale = node.real("spatial_scale", 1),
                         .shifts = node.opset() >= 16 &&
                                   node.choice("coordinate_transformation_mode",
                                               {"half_pixel", "output_half_pixel"}) == "half_pixel",
                         .averages = node.choice("mode", {"avg", "max"}) == "avg"};
  const Value images = checkedIndices(b, b.reshape(node.input(2), {node.input(1)->shape()[0]}),
                                      image->shape()[0], "a region's image is out of range");
  const Value pooled = b.composite(pooling, {image, widen(b, node.input(1)), images});
  return b.cast(channelsFirst(b, pooled), image->dtype());
}

Value importMaxRoiPool(const OnnxNode& node, Builder& b) {
  const Value image = node.input(0);
  requireRegions(node, 5);
  const Value regions = widen(b, node.input(1));
  const auto column = [&](int index) { return alignAt(b, rowOf(b, regions, 1, index), 0, 3); };
  const Integers bins = node.integers("pooled_shape");
  requireLength("attribute 'pooled_shape'", bins.size(), 2);
  const auto edge = [&](int index) {
    // Halves are rounded away from 0.
    const Value exact = b.mul(column(index), node.real("spatial_scale", 1));
    const Value above = b.map(Opcode::Floor, {b.add(b.map(Opcode::Abs, {exact}), 0.5)});
    const Value isNegative = b.less(exact, 0.0);
    return b.select(isNegative, b.map(Opcode::Neg, {above}), above);
  };
  std::vector<Taps> taps;
  for (int axis = 0; axis < 2; ++axis) {
    if (bins[axis] < 1) refuse("its output has {} bins, but needs at least 1", bins[axis]);
    const Expr extent = image->shape()[2 + axis];
    const Value start = edge(2 - axis);
    const Value size = b.max(b.add(b.sub(edge(4 - axis), start), 1.0), 1.0);
    const Value binSize = b.div(size, static_cast<double>(bins[axis]));
    const Value bin = alignAt(b, ramp(b, bins[axis], start), 1, 3);
    const auto border = [&](Opcode rounding, Value which) {
      const Value inside = b.max(b.add(b.map(rounding, {b.mul(which, binSize)}), start), 0.0);
      return b.min(inside, extentAs(b, extent, start));
    };
    const Value first = border(Opcode::Floor, bin);
    const Value end = border(Opcode::Ceil, b.add(bin, 1.0));
    const Expr count =
        extentForLargest(b, b.sub(end, first), std::max<int64_t>(extent.bounds().max, 1));
    const Value last = b.sub(end, 1.0);
    const Value indices = b.min(b.add(first, ramp(b, count, start)), last);
    const Value weights = b.broadcast(b.cast(b.less(first, end), start->dtype()), indices->shape());
    taps.push_back(forBinsAlong(b, {indices, weights}, axis));
  }
  const Value images = checkedIndices(b, b.cast(column(0), DType::I64), image->shape()[0],
                                      "a region's image is out of range");
  const Value pooled = combineTaps(b, Opcode::Max, channelsLast(b, image), {images}, taps);
  return b.cast(channelsFirst(b, pooled), image->dtype());
}

/// Samples each window's elements, and then multiplies them by the filters as a convolution does.
Value importDeformConv(const OnnxNode& node, Builder& b) {
  const Value image = node.input(0, 3);
  const Value filters = node.input(1);
  const Windows windows = slidingWindows(node, image, filterSizes(node, image, filters));
  const int spatial = windows.count();
  const int64_t groups = node.integer("group", 1);
  const int64_t offsetGroups = node.integer("offset_group", 1);
  if (groups < 1 || offsetGroups < 1) refuse("its numbers of groups must be positive");
  const Expr batch = image->shape()[0];
  Shape results;
  for (int i = 0; i < spatial; ++i) results.push_back(windows.positions(i, image->shape()[2 + i]));
  const Shape window = toShape(windows.sizes);
  const Shape points{batch, offsetGroups, elementCount(window), elementCount(results)};
  const Value offsets =
      b.reshape(widen(b, node.input(2)), {batch, offsetGroups, points[2], spatial, points[3]});

  // The coordinate along one axis of each element of a shape, times a step, in row-major order.
  const auto coordinates = [&](const Shape& shape, int axis, Expr start, Expr step) {
    const Value along = alignAt(b, b.iota(shape[axis], start, step), axis, spatial);
    return b.cast(mergeLeadingAxes(b, b.broadcast(along, shape), spatial), offsets->dtype());
  };
  std::vector<Taps> taps;
  for (int i = 0; i < spatial; ++i) {
    const Value inWindow = withNewLastAxis(b, coordinates(window, i, 0, windows.dilations[i]));
    const Value regular =
        b.add(inWindow, coordinates(results, i, -windows.before[i], windows.strides[i]));
    taps.push_back(zeroOutside(b, linearTaps(b, b.add(regular, rowOf(b, offsets, 3, i))),
                               image->shape()[2 + i]));
  }
  Shape split = image->shape();
  split[1] = floorDiv(split[1], offsetGroups);
  split.insert(split.begin() + 1, offsetGroups);
  const Value pixels = moveAxis(b, b.reshape(image, split), 2, spatial + 2);
  Value sampled = combineTaps(b, Opcode::Add, pixels,
                              {b.iota(batch), alignAt(b, b.iota(offsetGroups), 1, 2)}, taps);
  if (node.hasInput(4)) {
    sampled = b.mul(sampled, withNewLastAxis(b, b.reshape(widen(b, node.input(4)), points)));
  }

  // [batch, result, window, group, channel] by [group, filter, channel, window].
  const Expr channels = filters->shape()[1];
  const Value columns = b.reshape(b.permute(b.cast(sampled, image->dtype()), {0, 3, 2, 1, 4}),
                                  {batch, points[3], points[2], groups, channels});
  const Value grouped =
      b.reshape(filters, {groups, floorDiv(filters->shape()[0], groups), channels, points[2]});
  results.insert(results.begin(), batch);
  results.push_back(filters->shape()[0]);
  Value y = b.reshape(b.contract(columns, {0, 1, 4, 2, 5}, grouped, {2, 3, 5, 4}, 4), results);
  if (node.hasInput(3)) y = b.add(y, b.reshape(node.input(3), {results.back()}));
  return channelsFirst(b, y);
}

}  // namespace

Operators samplingOperators() {
  return {
      {"DeformConv", importDeformConv, "The filters' shape is fixed"},
      {"GridSample", importGridSample},
      {"com.microsoft.GridSample", importGridSample},
      {"MaxRoiPool", importMaxRoiPool},
      {"RoiAlign", importRoiAlign},
  };
}

}  // namespace salicon::frontend
