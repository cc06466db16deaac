#include "passes/precision/scales.h"

#include <algorithm>

#include "ir/graph/viewed.h"

namespace salicon {
namespace {

/// What a value repeats, with extent 1 along the axes of the repeats. Null if it does more.
Value withoutRepeats(Builder& b, Value value) {
  const Viewed viewed(value);
  Coordinates position = anyPosition(value->shape());
  const Expr index = viewed.sourceIndex(position);
  Shape shape = value->shape();
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (index.dependsOn(position[axis])) continue;
    shape[axis] = 1;
    position[axis] = 0;
  }
  const bool showsAll = flatten(position, shape) == index &&
                        elementCount(shape) == elementCount(viewed.source->shape());
  return showsAll ? b.reshape(viewed.source, shape) : nullptr;
}

}  // namespace

Value forEachResult(Builder& b, Value contract, Value parameter, const Axes& labels) {
  const Value once = withoutRepeats(b, parameter);
  return once ? alongResult(b, contract, once, labels) : nullptr;
}

Value alongResult(Builder& b, Value contract, Value value, const Axes& labels) {
  Shape shape(contract->rank(), 1);
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (value->shape()[axis] == 1) continue;
    if (labels[axis] >= contract->rank()) return nullptr;
    shape[labels[axis]] = value->shape()[axis];
  }
  Axes order = allAxes(value->rank());
  std::ranges::sort(order, {}, [&](int axis) { return labels[axis]; });
  return b.reshape(b.permute(value, order), shape);
}

}  // namespace salicon
