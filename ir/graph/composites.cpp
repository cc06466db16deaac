// The meaning of each composite, in primitives.
#include <cmath>
#include <numbers>

#include "ir/graph/builder.h"
#include "ir/graph/definitions.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

void checkConvolution(Builder& b, const Convolution& conv, Value image, Value filters) {
  if (image->rank() < 3 || filters->rank() != image->rank()) {
    refuse("a convolution needs an image and filters of one rank, at least 3, not {} and {}",
           toString(image->shape()), toString(filters->shape()));
  }
  const size_t spatial = image->rank() - 2;
  if (conv.strides.size() != spatial || conv.dilations.size() != spatial ||
      conv.padBefore.size() != spatial || conv.padAfter.size() != spatial) {
    refuse("strides, dilations and pads must be given for {} spatial axes", spatial);
  }
  if (!isStatic(filters->shape())) refuse("the filters' shape must be fixed");
  if (conv.groups < 1 || filters->shape()[0].value() % conv.groups != 0) {
    refuse("{} filters do not divide into {} groups", filters->shape()[0].value(), conv.groups);
  }
  b.require(equal(image->shape()[1], filters->shape()[1] * conv.groups),
            fmt::format("the image has {} channels, and the filters expect {}",
                        toString(image->shape()[1]), toString(filters->shape()[1] * conv.groups)));
}

/// A contraction over windows. Channels are the innermost axis of the sum and of the result,
/// which is what leads the layout pass to store images channels-last.
Value define(Builder& b, const Convolution& conv, const std::vector<Value>& operands) {
  Value image = operands[0];
  Value filters = operands[1];
  checkConvolution(b, conv, image, filters);
  const int spatial = image->rank() - 2;
  const Shape filterShape = filters->shape();

  std::vector<Expr> before{0, 0};
  std::vector<Expr> after{0, 0};
  before.insert(before.end(), conv.padBefore.begin(), conv.padBefore.end());
  after.insert(after.end(), conv.padAfter.begin(), conv.padAfter.end());
  image = b.pad(image, before, after);
  for (int i = 0; i < spatial; ++i) {
    image = b.view(image,
                   Window{2 + i, filterShape[2 + i].value(), conv.strides[i], conv.dilations[i]});
  }
  const auto splitGroups = [&](Value value, int axis, Expr perGroup) {
    Shape shape = value->shape();
    shape[axis] = perGroup;
    shape.insert(shape.begin() + axis, conv.groups);
    return b.reshape(value, std::move(shape));
  };
  image = splitGroups(image, 1, filterShape[1]);
  filters = splitGroups(filters, 0, floorDiv(filterShape[0], conv.groups));

  // Labels: the result is [batch, positions..., group, filter], summed over [taps..., channel].
  const int group = spatial + 1;
  const int filter = spatial + 2;
  const int firstTap = spatial + 3;
  const int channel = firstTap + spatial;
  Axes imageLabels{0, group, channel};
  Axes filterLabels{group, filter, channel};
  Axes channelsFirst{0, group};
  for (int i = 0; i < spatial; ++i) {
    imageLabels.push_back(1 + i);
    channelsFirst.push_back(1 + i);
  }
  for (int i = 0; i < spatial; ++i) {
    imageLabels.push_back(firstTap + i);
    filterLabels.push_back(firstTap + i);
  }
  const Value sums = b.contract(image, imageLabels, filters, filterLabels, firstTap);

  Shape channelsLast(sums->shape().begin(), sums->shape().begin() + group);
  channelsLast.push_back(filterShape[0]);
  return b.permute(b.reshape(sums, channelsLast), channelsFirst);
}

Value softmaxOrZero(Builder& b, Value x, int axis) {
  const Value largest = b.reduce(Opcode::Max, x, {axis}, true);
  const Value isEmpty = b.map(Opcode::Equal, largest, -HUGE_VAL);
  const Value shift = b.select(isEmpty, b.scalar(x->dtype(), 0), largest);
  const Value powers = b.map(Opcode::Exp, {b.sub(x, shift)});
  const Value total = b.reduce(Opcode::Add, powers, {axis}, true);
  return b.div(powers, b.select(isEmpty, b.scalar(x->dtype(), 1), total));
}

Value define(Builder& b, const Softmax& softmax, const std::vector<Value>& operands) {
  const DType dtype = operands[0]->dtype();
  const Value x = b.cast(operands[0], computeType(dtype));
  if (softmax.zeroesMaskedRows) return b.cast(softmaxOrZero(b, x, softmax.axis), dtype);
  const Value shifted = b.sub(x, b.reduce(Opcode::Max, x, {softmax.axis}, true));
  const Value powers = b.map(Opcode::Exp, {shifted});
  const auto sum = [&](Value terms) { return b.reduce(Opcode::Add, terms, {softmax.axis}, true); };
  if (!softmax.logarithm) return b.cast(b.div(powers, sum(powers)), dtype);

  // Beside the maximum's 1 a sum loses the small terms, so they are summed apart and put back.
  const Value isMaximum = b.map(Opcode::Equal, shifted, 0.0);
  const Value maxima = sum(b.cast(isMaximum, x->dtype()));
  const Value others = sum(b.select(isMaximum, b.scalar(x->dtype(), 0), powers));
  const Value total = b.add(maxima, others);
  const Value lost = b.sub(others, b.sub(total, maxima));
  return b.cast(b.sub(shifted, b.add(b.map(Opcode::Log, {total}), b.div(lost, total))), dtype);
}

/// The variance is taken after the mean is subtracted, so that a large offset loses nothing.
Value define(Builder& b, const Normalization& norm, const std::vector<Value>& operands) {
  const DType dtype = operands[0]->dtype();
  const Value x = b.cast(operands[0], computeType(dtype));
  const Value centered = norm.centered ? b.sub(x, b.mean(x, norm.axes, true)) : x;
  const Value variance = b.mean(b.mul(centered, centered), norm.axes, true);
  const Value scale = b.div(1.0, b.map(Opcode::Sqrt, {b.add(variance, norm.epsilon)}));
  return b.cast(b.mul(centered, scale), dtype);
}

Value define(Builder& b, const Gelu& gelu, const std::vector<Value>& operands) {
  const DType dtype = operands[0]->dtype();
  const Value x = b.cast(operands[0], computeType(dtype));
  if (gelu.approximate) {
    // (1 + tanh(u)) / 2 is the logistic function of 2u, which does not cancel for negative u.
    const Value cubic = b.mul(x, b.add(b.mul(b.mul(x, x), 0.044715), 1.0));
    const Value negated = b.map(Opcode::Neg, {b.mul(cubic, 2 * std::sqrt(2 / std::numbers::pi))});
    return b.cast(b.mul(x, b.div(1.0, b.add(b.map(Opcode::Exp, {negated}), 1.0))), dtype);
  }
  const Value sigmoid = b.map(Opcode::Erf, {b.mul(x, 1 / std::numbers::sqrt2)});
  return b.cast(b.mul(b.mul(x, 0.5), b.add(sigmoid, 1.0)), dtype);
}

/// Two more operands are a *fallback*: their product is the same result by a slower way, and stands
/// wherever the transform's is not finite.
Value define(Builder& b, const Transform& transform, const std::vector<Value>& operands) {
  Value x = operands[0];
  for (const auto& [axis, rows] : transform.factors) {
    std::vector<double> entries;
    for (const std::vector<double>& row : rows)
      entries.insert(entries.end(), row.begin(), row.end());
    const Value matrix =
        b.constant(Tensor::ofReals(x->dtype(), {std::ssize(rows), std::ssize(rows[0])}, entries));
    Axes labels = allAxes(x->rank());
    labels[axis] = x->rank();
    x = b.contract(matrix, {axis, x->rank()}, x, labels, x->rank());
  }
  if (operands.size() == 1) return x;

  // The fallback is [the result's other axes..., terms...] by [terms..., the result's last axis].
  const int last = x->rank() - 1;
  Axes lhsLabels = allAxes(last);
  Axes rhsLabels;
  for (int term = 0; term < operands[2]->rank() - 1; ++term) {
    lhsLabels.push_back(x->rank() + term);
    rhsLabels.push_back(x->rank() + term);
  }
  rhsLabels.push_back(last);
  const Value direct = b.contract(operands[1], lhsLabels, operands[2], rhsLabels, x->rank());
  return b.select(b.less(b.map(Opcode::Abs, {x}), HUGE_VAL), x, direct);
}

}  // namespace

Value Builder::composite(CompositeKind kind, std::vector<Value> operands) {
  auto body = std::make_shared<Graph>();
  Builder inner(*body);
  inner.symbolUses_ = symbolUses_;
  inner.attributes_ = attributes_;
  std::vector<Value> inputs;
  inputs.reserve(operands.size());
  for (Value operand : operands) {
    inputs.push_back(inner.input(std::to_string(inputs.size()), operand->type));
  }
  const Value result = std::visit([&](const auto& of) { return define(inner, of, inputs); }, kind);
  body->addOutput("result", result);
  for (const ShapeGuard& shapeGuard : body->shapeGuards()) {
    if (!body->binderOf(shapeGuard.condition)) graph().addShapeGuard(shapeGuard);
  }
  symbolUses_ = std::move(inner.symbolUses_);
  return append(Composite{std::move(kind), std::move(body)}, std::move(operands), result->type);
}

}  // namespace salicon
