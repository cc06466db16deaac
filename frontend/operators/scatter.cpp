#include <utility>

#include "frontend/operators/indices.h"
#include "frontend/operators/support.h"

namespace salicon::frontend {
namespace {

std::optional<Opcode> combinerOf(const OnnxNode& node) {
  const std::string name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  const bool isBool = node.input(0)->dtype() == DType::Bool;
  if (name == "add") return isBool ? Opcode::Or : Opcode::Add;
  if (name == "mul") return isBool ? Opcode::And : Opcode::Mul;
  return name == "max" ? Opcode::Max : Opcode::Min;
}

Value importScatterElements(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1);
  requireLength("the shape of the indices", indices->rank(), data->rank());
  requireLength("the shape of the updates", node.input(2)->rank(), data->rank());
  const int axis = node.axis(data->rank(), 0);
  const Value updates =
      b.conform(node.input(2), indices->shape(), "the extents of indices and updates");
  return b.scatter(data, safeIndices(b, indices, data->shape()[axis]), updates,
                   {axis, combinerOf(node)});
}

/// The indexed axes are taken as one, and so are the updates' axes that run over the indices.
Value importScatterND(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1, 1);
  const int last = indices->rank() - 1;
  const int64_t depth = indices->shape()[last].constant().value_or(-1);
  if (depth < 0 || depth > data->rank()) {
    refuse("indices of {} do not suit data of {}", toString(indices->shape()),
           toString(data->shape()));
  }
  const Shape listed(indices->shape().begin(), indices->shape().end() - 1);
  Shape shape = listed;
  shape.insert(shape.end(), data->shape().begin() + depth, data->shape().end());
  requireLength("the shape of the updates", node.input(2)->rank(), shape.size());
  const Value updates = b.conform(node.input(2), shape, "the extents of updates and their places");

  std::vector<Value> positions(depth);
  for (int axis = 0; axis < depth; ++axis) {
    positions[axis] = safeIndices(b, rowOf(b, indices, last, axis), data->shape()[axis]);
  }
  const Value rows = mergeLeadingAxes(b, data, depth);
  const Value index =
      mergeLeadingAxes(b, b.broadcast(flatIndex(b, positions, data->shape()), listed), last);
  // Without a reduction, the specification promises that no index repeats.
  const std::optional<Opcode> combiner = combinerOf(node);
  const Value result = b.scatter(rows, alignAt(b, index, 0, rows->rank()),
                                 mergeLeadingAxes(b, updates, last), {0, combiner, !combiner});
  return b.reshape(result, data->shape());
}

Value importTensorScatter(const OnnxNode& node, Builder& b) {
  const Value cache = node.input(0, 2);
  const int axis = node.axis(cache->rank(), -2);
  if (axis == 0) refuse("its axis is 0, which is the batch");
  requireLength("the shape of the update", node.input(1)->rank(), cache->rank());
  Shape shape = cache->shape();
  const Expr room = std::exchange(shape[axis], node.input(1)->shape()[axis]);
  const Value update =
      b.conform(node.input(1), shape, "the other extents of a cache and its update");
  b.require(lessEqual(shape[axis], room), "the update is longer than the cache");

  Value places = positionsAlong(b, update, axis);
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  if (node.hasInput(2)) {
    const Value starts = b.cast(b.reshape(node.input(2), {shape[0]}), DType::I64);
    places = b.add(places, alignAt(b, starts, 0, cache->rank()));
    if (wraps) places = b.map(Opcode::Rem, {places, b.dimension(room)});
    places = checkedIndices(b, places, room, "the update does not fit the cache");
  }
  return b.scatter(cache, places, update, {.axis = axis, .distinct = true});
}

}  // namespace

Operators scatterOperators() {
  return {
      {"Scatter", importScatterElements},
      {"ScatterElements", importScatterElements},
      {"ScatterND", importScatterND,
       "The indices' last extent is fixed. Without a reduction, it is unspecified which of two "
       "updates to one place stays"},
      {"TensorScatter", importTensorScatter},
  };
}

}  // namespace salicon::frontend
