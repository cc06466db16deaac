#include <algorithm>
#include <cmath>

#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

using Reduction = Value (*)(Builder&, Value x, const Axes& axes, bool keepAxes);

Operator reduction(std::string_view name, Reduction function) {
  return {name,
          [=](const OnnxNode& node, Builder& b) {
            const Value x = node.input(0);
            Axes axes = toAxes(node.integerList("axes", 1), x->rank());
            if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = allAxes(x->rank());
            std::ranges::sort(axes);
            return b.cast(function(b, x, axes, node.flag("keepdims", true)), x->dtype());
          },
          "The axes are constant"};
}

template <Opcode kCombiner>
Value combine(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  return b.reduce(kCombiner, x->dtype() == DType::Bool ? b.cast(x, DType::U8) : x, axes, keepAxes);
}

Value mean(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  return b.mean(x, axes, keepAxes);
}

Value sumOfMagnitudes(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  return b.reduce(Opcode::Add, b.map(Opcode::Abs, {x}), axes, keepAxes);
}

Value sumOfSquares(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  return b.reduce(Opcode::Add, power(b, widen(b, x), 2), axes, keepAxes);
}

Value length(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  return norm(b, x, 2, axes, keepAxes);
}

Value logOfSum(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  return b.map(Opcode::Log, {b.reduce(Opcode::Add, widenToFloat(b, x), axes, keepAxes)});
}

/// Subtracts the largest element so that nothing overflows, unless that is itself infinite.
Value logOfSumOfExponentials(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  x = widenToFloat(b, x);
  const Value largest = b.reduce(Opcode::Max, x, axes, true);
  const Value finite = isFinite(b, largest);
  const Value shift = b.select(finite, largest, b.scalar(x->dtype(), 0));
  const Value shifted = logOfSum(b, b.map(Opcode::Exp, {b.sub(x, shift)}), axes, keepAxes);
  return b.add(shifted, b.reshape(shift, shifted->shape()));
}

Operator argument(std::string_view name, Opcode combiner) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const Value x = node.input(0);
            const int axis = node.axis(x->rank(), 0);
            const Value found =
                positionOfExtreme(b, combiner, x, axis, node.flag("select_last_index"));
            Shape shape = found->shape();
            if (!node.flag("keepdims", true)) shape.erase(shape.begin() + axis);
            return b.reshape(found, shape);
          }};
}

/// Moves the elements `steps` places along an axis, and fills the start.
Value delay(Builder& b, Value x, int axis, int64_t steps, const Scalar& fill) {
  Pad shift{Shape(x->rank(), 0), Shape(x->rank(), 0), fill};
  shift.before[axis] = steps;
  return b.slice(b.view(x, shift), axis, 0, x->shape()[axis]);
}

/// log(exp(x) + exp(y)), which neither overflows nor subtracts infinities.
Value logAddExp(Builder& b, Value x, Value y) {
  const Value larger = b.max(x, y);
  const Value finite = isFinite(b, larger);
  const Value gap = b.select(finite, b.sub(b.min(x, y), larger), b.scalar(x->dtype(), 0));
  return b.add(larger, logOfOnePlus(b, b.map(Opcode::Exp, {gap})));
}

/// A scan by doubling: each step combines every prefix with the one of its length before it.
Value importLogCumSumExp(const OnnxNode& node, Builder& b) {
  Value x = widen(b, node.input(0, 1));
  const int axis = node.axis(x->rank(), 0);
  for (int64_t steps = 1; steps < x->shape()[axis].bounds().max; steps *= 2) {
    x = logAddExp(b, x, delay(b, x, axis, steps, identityOf(Opcode::Max, x->dtype())));
  }
  return b.cast(x, node.input(0)->dtype());
}

Operator cumulative(std::string_view name, Opcode combiner) {
  return {name,
          [=](const OnnxNode& node, Builder& b) {
            Value x = node.input(0, 1);
            const int axis = toAxis(node.scalarOf(1).integer, x->rank());
            if (node.flag("reverse")) x = reverse(b, x, axis);
            if (node.flag("exclusive")) x = delay(b, x, axis, 1, identityOf(combiner, x->dtype()));
            x = b.scan(combiner, x, axis);
            return node.flag("reverse") ? reverse(b, x, axis) : x;
          },
          "The axis is constant"};
}

}  // namespace

Operators reductionOperators() {
  return {
      argument("ArgMax", Opcode::Max),
      argument("ArgMin", Opcode::Min),
      cumulative("CumProd", Opcode::Mul),
      cumulative("CumSum", Opcode::Add),
      {"LogCumSumExp", importLogCumSumExp},
      reduction("ReduceL1", sumOfMagnitudes),
      reduction("ReduceL2", length),
      reduction("ReduceLogSum", logOfSum),
      reduction("ReduceLogSumExp", logOfSumOfExponentials),
      reduction("ReduceMax", combine<Opcode::Max>),
      reduction("ReduceMean", mean),
      reduction("ReduceMin", combine<Opcode::Min>),
      reduction("ReduceProd", combine<Opcode::Mul>),
      reduction("ReduceSum", combine<Opcode::Add>),
      reduction("ReduceSumSquare", sumOfSquares),
  };
}

}  // namespace salicon::frontend
