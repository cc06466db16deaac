// The losses, with PyTorch's definitions.
#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/support/error.h"
#include "passes/autodiff/gradients.h"
#include "passes/autodiff/rules.h"

namespace salicon {
namespace {

using gradients::where;

constexpr std::string_view kTarget = "target";

Value addTarget(Builder& b, const TensorType& type) {
  for (Value input : b.graph().inputs()) {
    if (input->as<Input>()->name == kTarget)
      refuse(ErrorCode::OptionMismatch, "--loss adds an input '{}', and the model has one",
             kTarget);
  }
  const std::vector<Expr> dimensions = b.graph().dimensions();
  for (Expr extent : type.shape) {
    if (extent.isConstant() || std::ranges::count(dimensions, extent) != 0) continue;
    throw Error(ErrorCode::CannotTrain,
                "--loss needs a target of {}, and an input's extent cannot be {}", toString(type),
                toString(extent))
        .withOption({"dim", "N", "NAME"}, "to fix it");
  }
  return b.input(std::string(kTarget), type);
}

/// Whether the node only picks and arranges the elements of its first operand, as a squeeze does.
bool rearranges(Value node) {
  return (node->as<View>() && !node->asView<Pad>()) || node->as<Gather>() ||
         node->isMap(Opcode::Cast);
}

/// The same arrangement of what `replace` makes of the value behind it, or null if that is null.
Value behindArrangement(Builder& b, Value value, const std::function<Value(Value)>& replace) {
  if (!rearranges(value)) return replace(value);
  const Value source = behindArrangement(b, value->operands[0], replace);
  if (!source || value->as<Map>()) return source;
  return value->as<View>() ? b.view(source, value->as<View>()->step)
                           : b.gather(source, value->operands[1], value->as<Gather>()->axis);
}

/// The axis of the value along which a Softmax behind it runs.
std::optional<int> softmaxAxisOf(Value value) {
  if (const auto* softmax = value->asComposite<Softmax>()) return softmax->axis;
  const std::optional<int> axis =
      rearranges(value) ? softmaxAxisOf(value->operands[0]) : std::nullopt;
  if (!axis || value->as<Map>()) return axis;
  if (const auto* gather = value->as<Gather>()) {
    return *axis < gather->axis ? *axis : std::max(*axis + value->operands[1]->rank() - 1, 0);
  }
  const Coordinates position = anyPosition(value->shape());
  const Expr along = sourcePosition(value->as<View>()->step, value->operands[0]->shape(), position)
                         .coordinates[*axis];
  for (int each = value->rank(); each-- > 0;) {
    if (position[each] != 0 && along.dependsOn(position[each])) return each;
  }
  return std::nullopt;
}

Value binaryCrossEntropy(Builder& b, Value predicted, Value target) {
  const Value isChance = b.map(
      Opcode::And, {b.map(Opcode::LessEqual, 0.0, target), b.map(Opcode::LessEqual, target, 1.0)});
  target = b.check(isChance, target, "a target is not between 0 and 1");
  if (Value x = behindArrangement(b, predicted, gradients::logitsOf)) {
    // log(1 + exp(x)), on the side where it cannot overflow. Abs would have no slope at 0.
    x = b.cast(x, target->dtype());
    const Value isNegative = b.less(x, 0.0);
    const Value power = b.map(Opcode::Exp, {b.select(isNegative, x, b.map(Opcode::Neg, {x}))});
    const Value ramp = where(b, b.map(Opcode::Not, {isNegative}), x);
    return b.add(b.sub(ramp, b.mul(x, target)), b.map(Opcode::Log, {b.add(power, 1.0)}));
  }
  constexpr double kLeastLogarithm = -100;
  const auto term = [&](Value chance, Value weight) {
    return b.mul(weight, b.max(b.map(Opcode::Log, {chance}), kLeastLogarithm));
  };
  const Value chance = b.cast(predicted, target->dtype());
  return b.map(Opcode::Neg,
               {b.add(term(chance, target), term(b.sub(1.0, chance), b.sub(1.0, target)))});
}

/// Images have their classes where they have their channels, and sequences have them last. The
/// target's shape tells a caller who meant the other, unless it could be the same for both.
int customaryClassAxis(Value logits) {
  const Shape& shape = logits->shape();
  const int last = logits->rank() - 1;
  const int axis = last > 2 ? 1 : last;
  if (last < 2) return axis;
  // The number of classes is fixed in a model, so an open extent is no rival to a fixed one.
  const Expr rival = shape[axis == 1 ? last : 1];
  bool isAmbiguous = shape[axis] != 1 && (rival.isConstant() || !shape[axis].isConstant());
  for (int each = 1; each < last; ++each) isAmbiguous &= equal(shape[each], shape[each + 1]) != 0;
  if (!isAmbiguous) return axis;
  throw Error(ErrorCode::CannotTrain,
              "--loss cross-entropy cannot tell whether the classes of {} are along axis 1 or {}",
              toString(logits->type), last)
      .withOption({"loss", "cross-entropy:axis=1"}, "as in PyTorch")
      .withOption({"loss", fmt::format("cross-entropy:axis={}", last)});
}

int classAxisOf(Value predicted, std::optional<int> ofSoftmax, std::optional<int64_t> named) {
  if (!named) return ofSoftmax ? *ofSoftmax : customaryClassAxis(predicted);
  const int rank = predicted->rank();
  if (*named < -rank || *named >= rank) {
    refuse(ErrorCode::OptionMismatch, "--loss names axis {}, and the first output is {}", *named,
           toString(predicted->type));
  }
  const auto axis = static_cast<int>((*named + rank) % rank);
  if (ofSoftmax && *ofSoftmax != axis) {
    refuse(ErrorCode::OptionMismatch,
           "--loss names axis {}, and the model's Softmax is along axis {}", axis, *ofSoftmax);
  }
  return axis;
}

struct Terms {
  Value each = nullptr;
  /// Whether each is in the mean. Null if all are.
  Value counts = nullptr;
};

Terms crossEntropy(Builder& b, Value predicted, const LossOptions& loss) {
  if (predicted->rank() == 0)
    refuse(ErrorCode::OptionMismatch,
           "--loss cross-entropy needs classes, and the first output is a scalar");
  const auto logarithms = [&](Value logits, int along) {
    return b.composite(Softmax{along, true}, {b.cast(logits, computeType(logits->dtype()))});
  };
  const std::optional<int> given = softmaxAxisOf(predicted);
  const int axis = classAxisOf(predicted, given, loss.classAxis);
  const auto ofSoftmax = [&](Value node) {
    return logarithms(node->operands[0], node->asComposite<Softmax>()->axis);
  };
  const Value scores =
      given ? behindArrangement(b, predicted, ofSoftmax) : logarithms(predicted, axis);
  Shape shape = scores->shape();
  const Expr classes = shape[axis];
  shape.erase(shape.begin() + axis);
  Value target = addTarget(b, {DType::I64, shape});
  const Value isClass = b.map(
      Opcode::And, {b.map(Opcode::LessEqual, 0.0, target), b.less(target, b.dimension(classes))});
  const Value isIgnored = b.map(Opcode::Equal, {target, b.dimension(loss.ignoredTarget)});
  target = b.check(b.map(Opcode::Or, {isClass, isIgnored}), target,
                   "a target is not one of the classes");

  shape.insert(shape.begin() + axis, 1);
  Shape alongClasses(shape.size(), 1);
  alongClasses[axis] = classes;
  const Value isTarget =
      b.map(Opcode::Equal, {b.reshape(b.iota(classes), alongClasses), b.reshape(target, shape)});
  Value score = b.reduce(Opcode::Add, where(b, isTarget, scores), {axis});
  if (loss.smoothing > 0) {
    score = b.add(b.mul(score, 1 - loss.smoothing), b.mul(b.mean(scores, {axis}), loss.smoothing));
  }
  return {b.map(Opcode::Neg, {score}), b.map(Opcode::Not, {isIgnored})};
}

Terms termsOf(Builder& b, Value predicted, const LossOptions& loss) {
  if (loss.kind == Loss::CrossEntropy) return crossEntropy(b, predicted, loss);
  const DType wide = computeType(predicted->dtype());
  const Value target = b.cast(addTarget(b, predicted->type), wide);
  if (loss.kind == Loss::BinaryCrossEntropy) return {binaryCrossEntropy(b, predicted, target)};
  const Value difference = b.sub(b.cast(predicted, wide), target);
  return {b.mul(difference, difference)};
}

}  // namespace

Graph addLoss(const Graph& graph, const LossOptions& loss, bool countsTerms) {
  const auto [name, first, replaced] = graph.outputs().at(0);
  if (!isFloat(first->dtype())) {
    throw Error(ErrorCode::CannotTrain, "--loss needs numbers as the first output, and '{}' is {}",
                name, toString(first->type))
        .withOption({"output", "NAME"});
  }
  Graph result;
  Builder b(result);
  std::vector<Value> inputs;
  for (Value input : graph.inputs()) inputs.push_back(b.copy(input, {}));
  const std::vector<Value> outputs = inlineGraph(result, graph, inputs);
  b.setOrigin({"Loss", ""});
  const auto [each, counts] = termsOf(b, outputs[0], loss);
  const Axes all = allAxes(each->rank());
  const Value count = b.cast(counts ? b.reduce(Opcode::Add, b.cast(counts, DType::I64), all)
                                    : b.dimension(elementCount(each->shape())),
                             each->dtype());
  result.addOutput("loss", counts ? b.div(b.reduce(Opcode::Add, where(b, counts, each), all), count)
                                  : b.mean(each, all));
  for (size_t i = 0; const Output& output : graph.outputs()) {
    if (output.name == "loss")
      refuse(ErrorCode::OptionMismatch, "--loss adds an output 'loss', and the model has one");
    result.addOutput(output.name, outputs[i++], output.replaces);
  }
  if (countsTerms) result.addOutput("terms", count);
  return result;
}

}  // namespace salicon
