#include "frontend/node/indices.h"

#include "frontend/node/conditions.h"
#include "frontend/node/support.h"

namespace salicon::frontend {
namespace {

Value toIndices(Builder& b, Value indices) {
  if (isFloat(indices->dtype())) refuse("{} cannot be indices", toString(indices->type));
  return b.cast(indices, DType::I64);
}

}  // namespace

Expr fromFront(Expr position, Expr extent) {
  return select(less(position, 0), position + extent, position);
}

Value fromFront(Builder& b, Value positions, Expr extent) {
  return b.select(b.less(positions, 0.0), b.add(positions, b.dimension(extent)), positions);
}

Value checkedIndices(Builder& b, Value indices, Expr extent, const std::string& message) {
  indices = toIndices(b, indices);
  const Value isInside = bothOf(b, isAtMost(b, 0.0, indices), b.less(indices, b.dimension(extent)));
  return b.check(isInside, indices, message);
}

Value safeIndices(Builder& b, Value indices, Expr extent) {
  indices = fromFront(b, toIndices(b, indices), extent);
  return checkedIndices(b, indices, extent, "an index is out of range");
}

Value lookUp(Builder& b, Value table, Value indices) {
  return b.gather(table, safeIndices(b, indices, table->shape()[0]), 0);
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
  std::vector<Value> positions(data->rank());
  for (int other = 0; other < data->rank(); ++other) {
    positions[other] = other == axis ? indices : positionsAlong(b, indices, other);
  }
  return gatherPositions(b, data, positions, indices->shape());
}

Value positionsWhere(Builder& b, Value condition, Expr count) {
  const int axis = condition->rank() - 1;
  const bool isShort = condition->shape()[axis].bounds().max <= INT32_MAX;
  const Value sofar =
      b.scan(Opcode::Add, b.cast(condition, isShort ? DType::I32 : DType::I64), axis);
  const Value places = onlyWhere(b, condition, b.sub(b.cast(sofar, DType::I64), 1.0), -1);
  Shape shape = condition->shape();
  shape[axis] = count;
  return b.scatter(b.broadcast(b.scalar(DType::I64, 0), shape), places,
                   b.broadcast(positionsAlong(b, condition, axis), condition->shape()),
                   {.axis = axis, .distinct = true});
}

}  // namespace salicon::frontend
