#include "ir/graph/axes.h"

#include "ir/support/error.h"

namespace salicon {

Axes axesBetween(int first, int last) {
  Axes axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Value alignAt(Builder& b, Value value, int axis, int rank) {
  if (axis + value->rank() > rank) {
    refuse("{} does not fit at axis {} of {}", toString(value->type), axis, rank);
  }
  Shape shape(axis, 1);
  shape.insert(shape.end(), value->shape().begin(), value->shape().end());
  shape.resize(rank, 1);
  return b.reshape(value, shape);
}

Value toScalar(Builder& b, Value value) { return b.reshape(value, {}); }

Value withAxis(Builder& b, Value value, int axis) {
  Shape shape = value->shape();
  shape.insert(shape.begin() + axis, 1);
  return b.reshape(value, shape);
}

Value rowOf(Builder& b, Value value, int axis, Expr position) {
  Shape shape = value->shape();
  shape.erase(shape.begin() + axis);
  return b.reshape(b.slice(value, axis, position, 1), shape);
}

Value moveAxis(Builder& b, Value value, int from, int to) {
  return b.permute(value, movingAxis(value->rank(), from, to));
}

Value mergeAxes(Builder& b, Value value, int axis) {
  Shape shape = value->shape();
  shape[axis + 1] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + axis);
  return b.reshape(value, shape);
}

Value mergeLeadingAxes(Builder& b, Value value, size_t count) {
  const std::span<const Expr> extents = value->shape();
  Shape shape{elementCount(extents.first(count))};
  shape.insert(shape.end(), extents.subspan(count).begin(), extents.subspan(count).end());
  return b.reshape(value, shape);
}

Value reverse(Builder& b, Value value, int axis) {
  const Expr extent = value->shape()[axis];
  return extent.bounds().max <= 1 ? value : b.slice(value, axis, extent - 1, extent, -1);
}

}  // namespace salicon
