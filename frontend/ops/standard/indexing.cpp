#include <algorithm>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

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
  if (axes.empty()) {
    for (int64_t axis = 0; axis < std::ssize(starts); ++axis) axes.push_back(axis);
  }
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
  const auto column = [&](int64_t i) { return rowOf(b, indices, last, i); };
  std::vector<Value> positions(batchAxes + depth);
  for (int axis = 0; axis < batchAxes + depth; ++axis) {
    positions[axis] = axis < batchAxes
                          ? ownPositions(b, data, column(0), axis)
                          : safeIndices(b, column(axis - batchAxes), data->shape()[axis]);
  }
  return gatherPositions(b, data, positions, shape);
}

Value importReverseSequence(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 2);
  const int time = toAxis(node.integer("time_axis", 0), 2);
  const int batch = toAxis(node.integer("batch_axis", 1), 2);
  if (time == batch) refuse("its time and batch axes are both {}", time);
  const Value given = b.reshape(node.input(1), {x->shape()[batch]});
  const Value lengths = alignAt(
      b, checkedIndices(b, given, x->shape()[time] + 1, "a sequence's length is out of range"),
      batch, 2);
  const Shape shape{x->shape()[0], x->shape()[1]};
  std::vector positions{alignAt(b, b.iota(shape[0]), 0, 2), alignAt(b, b.iota(shape[1]), 1, 2)};
  const Value mirrored = b.sub(b.sub(lengths, 1.0), positions[time]);
  positions[time] = b.select(isAtMost(b, 0.0, mirrored), mirrored, positions[time]);
  return gatherPositions(b, x, positions, shape);
}

}  // namespace

Operators indexingOperators() {
  return {
      {"Gather", importGather},
      {"GatherElements", importGatherElements},
      {"GatherND", importGatherND, "The indices' last extent is fixed"},
      {"ReverseSequence", importReverseSequence},
      {"Slice", importSlice, "The axes and steps are constant"},
      {"DynamicSlice", importSlice, "The axes and steps are constant"},
  };
}

}  // namespace salicon::frontend
