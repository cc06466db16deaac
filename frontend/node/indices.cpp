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

}  // namespace salicon::frontend
