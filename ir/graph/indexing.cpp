#include "ir/graph/indexing.h"

#include "ir/graph/axes.h"

namespace salicon {

Value positionsAlong(Builder& b, Value value, int axis) {
  return alignAt(b, b.iota(value->shape()[axis]), axis, value->rank());
}

Value flatIndex(Builder& b, const std::vector<Value>& positions, const Shape& shape) {
  // Each term is scaled before it is broadcast, so that only the terms need to be stored.
  Value index = nullptr;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    const Expr stride =
        elementCount(std::span(shape).subspan(axis + 1, positions.size() - axis - 1));
    const Value term = stride == 1 ? positions[axis] : b.mul(positions[axis], b.dimension(stride));
    index = index ? b.add(index, term) : term;
  }
  return index ? index : b.dimension(0);
}

Value gatherPositions(Builder& b, Value data, const std::vector<Value>& positions,
                      const Shape& shape) {
  const Value index = b.broadcast(flatIndex(b, positions, data->shape()), shape);
  return b.gather(mergeLeadingAxes(b, data, positions.size()), index, 0);
}

Value takeAlong(Builder& b, Value data, Value indices, int axis) {
  std::vector<Value> positions(indices->rank());
  for (int other = 0; other < indices->rank(); ++other) {
    positions[other] = other == axis ? indices : positionsAlong(b, indices, other);
  }
  return gatherPositions(b, data, positions, indices->shape());
}

}  // namespace salicon
