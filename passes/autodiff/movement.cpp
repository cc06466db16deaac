// The gradients of operations that only move elements: each sends the gradient back to where its
// element came from, and adds up those that meet.
#include <algorithm>

#include "ir/graph/axes.h"
#include "ir/support/overloaded.h"
#include "passes/autodiff/rules.h"
#include "passes/patterns/pattern.h"

namespace salicon::gradients {
namespace {

/// Puts the value at `start` on an axis of `extent` zeros, and drops what lies beyond it.
Value placed(Builder& b, Value value, int axis, Expr start, Expr extent) {
  start = max(start, 0);
  const Expr after = max(extent - start - value->shape()[axis], 0);
  return b.slice(b.padAxis(value, axis, start, after), axis, 0, extent);
}

/// Follows each element with `step - 1` zeros.
Value spread(Builder& b, Value value, int axis, int64_t step) {
  if (step == 1) return value;
  return mergeAxes(b, b.padAxis(withAxis(b, value, axis + 1), axis + 1, 0, step - 1), axis);
}

Value ofSlice(Builder& b, const Slice& slice, Value g, Expr extent) {
  if (slice.step > 0)
    return placed(b, spread(b, g, slice.axis, slice.step), slice.axis, slice.start, extent);
  const Expr lowest = slice.start + (slice.count - 1) * slice.step;
  return placed(b, spread(b, reverse(b, g, slice.axis), slice.axis, -slice.step), slice.axis,
                lowest, extent);
}

/// The window is cut into pieces of one stride. The same piece of all windows tiles the source.
Value ofWindow(Builder& b, const Window& window, Value g, Expr extent) {
  const int axis = window.axis;
  const Axes order = movingAxis(g->rank(), g->rank() - 1, axis + 1);
  g = spread(b, b.permute(g, order), axis + 1, window.dilation);
  const int64_t span = (window.size - 1) * window.dilation + 1;
  Value sum = nullptr;
  for (int64_t first = 0; first < span; first += window.stride) {
    if ((first + window.dilation - 1) / window.dilation * window.dilation >= first + window.stride)
      continue;
    const Value piece = b.slice(g, axis + 1, first, std::min(window.stride, span - first));
    const Value tiles = mergeAxes(b, placed(b, piece, axis + 1, 0, window.stride), axis);
    const Value term = placed(b, tiles, axis, first, extent);
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

/// A vector along one axis of a tensor of this rank.
Value alongAxis(Builder& b, Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector->shape()[0];
  return b.reshape(vector, shape);
}

/// For each of a Scatter's updates, the element of `value` at the place that it goes to.
Value atTargets(Builder& b, Value scatter, Value value, Value isInRange) {
  const int axis = scatter->as<Scatter>()->axis;
  const Value indices = where(b, isInRange, scatter->operands[1]);
  Value place = b.dimension(0);
  for (int each = 0; each < value->rank(); ++each) {
    const Value coordinate =
        each == axis ? indices : alongAxis(b, b.iota(indices->shape()[each]), each, value->rank());
    place = b.add(b.mul(place, b.dimension(value->shape()[each])), coordinate);
  }
  return b.gather(b.reshape(value, {elementCount(value->shape())}), place, 0);
}

}  // namespace

Value ofView(Builder& b, Value node, Value gradient) {
  const Shape& source = node->operands[0]->shape();
  const ViewStep& step = node->as<View>()->step;
  return std::visit(
      Overloaded{
          [&](const Slice& slice) { return ofSlice(b, slice, gradient, source[slice.axis]); },
          [&](const Window& window) { return ofWindow(b, window, gradient, source[window.axis]); },
          [&](const Pad& pad) {
            Value inside = gradient;
            for (int axis = 0; axis < node->rank(); ++axis) {
              inside = b.slice(inside, axis, pad.before[axis], source[axis]);
            }
            return inside;
          },
          [&](const Broadcast&) {
            Axes repeated = allAxes(node->rank());
            std::erase_if(repeated, [&](int axis) { return source[axis] == node->shape()[axis]; });
            return b.reduce(Opcode::Add, gradient, repeated, true);
          },
          [&](const auto&) { return b.view(gradient, inverse(step, source)); },
      },
      step);
}

Value ofConcat(Builder& b, Value node, Value gradient, int operand) {
  const int axis = node->as<Concat>()->axis;
  Expr start = 0;
  for (Value piece : std::span(node->operands).first(operand)) start = start + piece->shape()[axis];
  return b.slice(gradient, axis, start, node->operands[operand]->shape()[axis]);
}

Value ofGather(Builder& b, Value node, Value gradient) {
  const Value data = node->operands[0];
  const Value indices = node->operands[1];
  const int axis = node->as<Gather>()->axis;
  Shape shape = data->shape();
  shape[axis] = elementCount(indices->shape());
  const Value targets = alongAxis(b, b.reshape(indices, {shape[axis]}), axis, data->rank());
  return b.scatter(zeros(b, data->type), targets, b.reshape(gradient, shape), {axis, Opcode::Add});
}

Value accumulate(Builder& b, Value sum, Value gradient) {
  if (!gradient) return sum;
  const auto* scatter = gradient->as<Scatter>();
  if (!scatter || scatter->combiner != Opcode::Add || uniformValue(gradient->operands[0]) != 0) {
    return b.add(sum, gradient);
  }
  return b.scatter(sum, gradient->operands[1], gradient->operands[2], *scatter);
}

Value ofScatter(Builder& b, Value node, Value gradient, int operand) {
  const Scatter& how = *node->as<Scatter>();
  if (how.combiner && how.combiner != Opcode::Add) refuseGradient(node, "with this reduction");
  const Value indices = node->operands[1];
  if (operand == 0) {
    return how.combiner ? gradient
                        : b.scatter(gradient, indices, zeros(b, node->operands[2]->type), how);
  }
  const Value isInRange =
      b.map(Opcode::And, {b.map(Opcode::LessEqual, 0.0, indices),
                          b.less(indices, b.dimension(node->shape()[how.axis]))});
  Value counts = isInRange;
  if (!how.combiner && !how.distinct) {
    // Of the updates that meet, only the last is seen.
    const Value iteration = b.broadcast(
        alongAxis(b, b.iota(indices->shape()[how.axis]), how.axis, node->rank()), indices->shape());
    const Value last = b.scatter(zeros(b, {DType::I64, node->shape()}), indices, iteration, how);
    counts =
        b.map(Opcode::And,
              {counts, b.map(Opcode::Equal, {atTargets(b, node, last, isInRange), iteration})});
  }
  return where(b, counts, atTargets(b, node, gradient, isInRange));
}

}  // namespace salicon::gradients
