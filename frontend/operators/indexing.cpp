#include <algorithm>

#include "frontend/operators/support.h"

namespace salicon::frontend {
namespace {

constexpr const char* kOutOfRange = "an index is out of range";

/// Counts a negative position from the end of the axis.
Expr fromFront(Expr position, Expr extent) {
  return select(less(position, 0), position + extent, position);
}

Value sliceAxis(Builder& b, Value x, int axis, Expr start, Expr end, int64_t step) {
  if (step == 0) refuse("the step for axis {} is 0", axis);
  const Expr extent = x->shape()[axis];
  // Exporters write "to the end" as the largest or lowest integer, which no sum could hold.
  const int64_t limit = extent.bounds().max + 1;
  step = std::clamp(step, -limit, limit);
  const auto clamped = [&](Expr position, Expr lowest, Expr highest) {
    if (position.isConstant()) position = std::clamp(position.value(), -limit, limit);
    return min(max(fromFront(position, extent), lowest), highest);
  };
  const Expr highest = step > 0 ? extent : extent - 1;
  start = clamped(start, 0, highest);
  end = clamped(end, step > 0 ? 0 : -1, highest);
  const Expr count = max(ceilDiv(step > 0 ? end - start : start - end, std::abs(step)), 0);
  return count == 0 ? b.slice(x, axis, 0, 0) : b.slice(x, axis, start, count, step);
}

Value importSlice(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const Elements starts = node.expressionList("starts", 1);
  const Elements ends = node.expressionList("ends", 2);
  Integers axes = node.integerList("axes", 3);
  for (size_t i = axes.empty() ? 0 : starts.size(); i < starts.size(); ++i) axes.push_back(i);
  const Integers steps = node.hasInput(4) ? node.integersOf(4) : Integers(starts.size(), 1);
  requireLength("the list of ends", ends.size(), starts.size());
  requireLength("the list of axes", axes.size(), starts.size());
  requireLength("the list of steps", steps.size(), starts.size());
  const Axes sliced = toAxes(axes, x->rank());
  for (size_t i = 0; i < sliced.size(); ++i) {
    x = sliceAxis(b, x, sliced[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

/// ONNX's indices as the graph's Gather needs them: I64, from the front, and within the axis.
Value safeIndices(Builder& b, Value indices, Expr extent) {
  if (isFloat(indices->dtype())) refuse("{} cannot be indices", toString(indices->type));
  indices = b.cast(indices, DType::I64);
  const Value size = b.dimension(extent);
  indices = b.select(b.less(indices, 0.0), b.add(indices, size), indices);
  const Value fromZero = b.map(Opcode::LessEqual, 0.0, indices);
  return b.check(b.map(Opcode::And, {fromZero, b.less(indices, size)}), indices, kOutOfRange);
}

/// The step between indices that are evenly spaced and distinct.
std::optional<int64_t> commonStep(const Elements& indices) {
  if (indices.empty()) return std::nullopt;
  const Expr step = indices.size() == 1 ? 1 : indices[1] - indices[0];
  for (size_t i = 1; i < indices.size(); ++i) {
    if (indices[i] - indices[i - 1] != step) return std::nullopt;
  }
  return step == 0 ? std::nullopt : step.constant();
}

Value importGather(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0);
  const Value indices = node.input(1);
  const int axis = node.axis(data->rank(), 0);
  const Expr extent = data->shape()[axis];
  std::optional<Elements> known = node.knownElements(indices);
  if (!known) return b.gather(data, safeIndices(b, indices, extent), axis);

  for (Expr& index : *known) {
    const std::string message = fmt::format("index {} is out of range for axis {} of {}",
                                            toString(index), axis, toString(data->type));
    index = fromFront(index, extent);
    b.require(both(lessEqual(0, index), less(index, extent)), message);
  }
  const std::optional<int64_t> step = commonStep(*known);
  if (!step) return b.gather(data, b.reshape(vectorOf(b, *known), indices->shape()), axis);
  Shape shape = data->shape();
  shape.insert(shape.erase(shape.begin() + axis), indices->shape().begin(), indices->shape().end());
  return b.reshape(b.slice(data, axis, known->front(), std::ssize(*known), *step), shape);
}

/// Gathers along the leading axes of `data`, taken as one, with a tensor of positions for each.
Value gatherPositions(Builder& b, Value data, const std::vector<Value>& positions,
                      const Shape& shape) {
  Value index = positions[0];
  for (size_t axis = 1; axis < positions.size(); ++axis) {
    index = b.add(b.mul(index, b.dimension(data->shape()[axis])), positions[axis]);
  }
  Shape flat{elementCount(std::span(data->shape()).first(positions.size()))};
  flat.insert(flat.end(), data->shape().begin() + std::ssize(positions), data->shape().end());
  return b.gather(b.reshape(data, flat), b.broadcast(index, shape), 0);
}

Value ownPositions(Builder& b, Value data, Value indices, int axis) {
  b.require(lessEqual(indices->shape()[axis], data->shape()[axis]),
            fmt::format("indices of {} are longer than data of {} on axis {}",
                        toString(indices->shape()), toString(data->shape()), axis));
  return positionsAlong(b, indices, axis);
}

Value importGatherElements(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1);
  requireLength("the shape of the indices", indices->rank(), data->rank());
  const int gathered = node.axis(data->rank(), 0);
  std::vector<Value> positions(data->rank());
  for (int axis = 0; axis < data->rank(); ++axis) {
    positions[axis] = axis == gathered ? safeIndices(b, indices, data->shape()[axis])
                                       : ownPositions(b, data, indices, axis);
  }
  return gatherPositions(b, data, positions, indices->shape());
}

Value importGatherND(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1, 1);
  const int last = indices->rank() - 1;
  const int64_t batchAxes = node.integer("batch_dims", 0);
  const int64_t depth = indices->shape()[last].constant().value_or(0);
  if (batchAxes < 0 || batchAxes > last || depth < 1 || batchAxes + depth > data->rank()) {
    refuse("indices of {} with {} batch axes do not suit data of {}", toString(indices->shape()),
           batchAxes, toString(data->shape()));
  }
  const Shape shape(indices->shape().begin(), indices->shape().end() - 1);
  const auto column = [&](int64_t i) { return b.reshape(b.slice(indices, last, i, 1), shape); };
  std::vector<Value> positions(batchAxes + depth);
  for (int axis = 0; axis < batchAxes + depth; ++axis) {
    positions[axis] = axis < batchAxes
                          ? ownPositions(b, data, column(0), axis)
                          : safeIndices(b, column(axis - batchAxes), data->shape()[axis]);
  }
  return gatherPositions(b, data, positions, shape);
}

}  // namespace

Operators indexingOperators() {
  return {
      {"Gather", importGather},
      {"GatherElements", importGatherElements},
      {"GatherND", importGatherND},
      {"Slice", importSlice},
  };
}

}  // namespace salicon::frontend
