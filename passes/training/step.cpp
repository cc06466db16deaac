#include "passes/training/step.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/support/error.h"
#include "passes/autodiff/gradients.h"

namespace salicon {
namespace {

// The scale of the loss doubles after so many good steps, and halves when gradients overflow.
constexpr double kFirstScale = 1 << 10;
constexpr double kLargestScale = 1 << 24;
constexpr double kStepsToGrow = 2000;

bool hasCheck(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](Value node) {
    const auto within = [](const Graph* body) { return hasCheck(*body); };
    return node->as<Check>() || std::ranges::any_of(bodiesOf(node->op), within);
  });
}

class StepBuilder {
 public:
  explicit StepBuilder(const StepOptions& options) : options_(options) {}

  Graph build(const Graph& model) && {
    std::vector<Value> inputs;
    std::vector<bool> isTrained;
    for (Value input : model.inputs()) {
      inputs.push_back(b_.copy(input, {}));
      isTrained.push_back(isVariable(input) && options_.trained.contains(nameOf(input)));
    }
    b_.setOrigin({"Step", options_.entry});
    std::vector<Value> operands = inputs;
    for (Value& operand : operands) {
      if (operand->as<Input>()->seeded) operand = resumeRandomState(operand);
    }
    const Value scale = options_.scalesLoss ? own("loss_scale", DType::F32, kFirstScale) : nullptr;
    auto [outputs, gradients] = differentiate(b_, model, operands, isTrained, scale);
    if (std::ranges::all_of(gradients, std::logical_not{})) {
      refuse(ErrorCode::CannotTrain,
             "the loss depends on none of the weights that are to be trained");
    }

    const Value norm = normOf(gradients, scale);
    judge(outputs[0], passesChecks(outputs), norm, scale);
    const Value factor = factorFor(norm, scale);
    for (size_t i = 0; const auto& [name, given, replaces] : model.outputs()) {
      const Value value = outputs[i++];
      const Value old = replaces ? inputs[*replaces] : nullptr;
      if (old && old->as<Input>()->seeded) {
        replace(old, old);
        replace(randomState_, value);
      } else if (old && gradients[*replaces]) {
        train(old, gradients[*replaces], factor);
      } else if (old && value != old && value->type == old->type) {
        advance(old, value);
      } else {
        result_.addOutput(name, value, replaces);
      }
    }
    return std::move(result_);
  }

 private:
  static const std::string& nameOf(Value input) { return input->as<Input>()->name; }

  Value own(std::string_view name, DType dtype, double initial = 0) {
    return b_.variable(fmt::format("{}/{}", options_.entry, name),
                       Tensor::of(Scalar::of(dtype, initial)));
  }

  void replace(Value input, Value next) {
    const std::vector<Value>& inputs = result_.inputs();
    result_.addOutput("", next,
                      static_cast<int>(std::ranges::find(inputs, input) - inputs.begin()));
  }

  /// Replaces state unless the step is skipped, and returns what it then holds.
  Value advance(Value variable, Value next) {
    next = b_.select(isTaken_, next, variable);
    replace(variable, next);
    return next;
  }

  Value both(Value lhs, Value rhs) { return b_.map(Opcode::And, {lhs, rhs}); }
  Value either(Value lhs, Value rhs) { return b_.map(Opcode::Or, {lhs, rhs}); }
  Value negated(Value value) { return b_.map(Opcode::Not, {value}); }

  /// A checkpoint must hold the random state, so the context's seed only starts it off.
  Value resumeRandomState(Value seed) {
    randomState_ = b_.variable("random_state", TensorType{DType::U64, {}});
    return b_.select(b_.map(Opcode::Equal, randomState_, 0.0), seed, randomState_);
  }

  /// The length of all the gradients, which is not finite if any of their elements is not.
  Value normOf(const std::vector<Value>& gradients, Value scale) {
    Value sum = b_.scalar(DType::F32, 0);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Value g = gradients[i];
      if (!g) continue;
      b_.setOrigin({"GradientNorm", nameOf(result_.inputs()[i])});
      sum = b_.add(sum,
                   b_.cast(b_.reduce(Opcode::Add, b_.mul(g, g), allAxes(g->rank())), DType::F32));
    }
    b_.setOrigin({"Step", options_.entry});
    const Value norm = b_.map(Opcode::Sqrt, {sum});
    return scale ? b_.div(norm, scale) : norm;
  }

  /// What undoes the loss's scale and clips the norm, or null.
  Value factorFor(Value norm, Value scale) {
    constexpr double kLeastNorm = 1e-6;
    const Value inverse = scale ? b_.div(1.0, scale) : nullptr;
    if (!options_.clipNorm) return inverse;
    const Value clip = b_.min(b_.div(*options_.clipNorm, b_.add(norm, kLeastNorm)), 1.0);
    return inverse ? b_.mul(clip, inverse) : clip;
  }

  /// A failed Check lets the run go on with zeros, from which nothing may be learnt.
  Value passesChecks(const std::vector<Value>& outputs) {
    const Value loss = outputs[0];
    const std::vector<Value> nodes = result_.nodes();
    Value passes = b_.scalar(DType::Bool, 1);
    bool checksInBody = false;
    ValueMap<bool> needed(result_);
    for (Value output : outputs) needed[output] = true;
    for (Value node : nodes | std::views::reverse) {
      if (!needed[node]) continue;
      for (Value operand : node->operands) needed[operand] = true;
      for (const Graph* body : bodiesOf(node->op)) checksInBody |= hasCheck(*body);
      if (!node->as<Check>()) continue;
      const Value held = b_.cast(node->operands[0], DType::I32);
      passes = both(passes, b_.less(0.0, b_.reduce(Opcode::Min, held, allAxes(held->rank()))));
    }
    if (!checksInBody) return passes;
    // Their conditions are out of reach, but a run ends if one has failed when it reads a scalar.
    const Value witness = b_.cast(b_.map(Opcode::Equal, {loss, loss}), DType::I64);
    return both(passes, b_.less(0.0, b_.dimension(b_.bindDim(witness, "checked", {0, 1}))));
  }

  /// Decides whether the step is taken, and counts it.
  void judge(Value loss, Value isValid, Value norm, Value scale) {
    const auto isFinite = [&](Value value) {
      return b_.less(b_.map(Opcode::Abs, {b_.reshape(value, {})}), INFINITY);
    };
    const Value isSound = both(isFinite(loss), isFinite(norm));
    isTaken_ = both(isValid, isSound);
    Value isInOrder = either(isSound, negated(isValid));
    if (scale) {
      const Value overflows =
          both(both(isFinite(loss), negated(isFinite(norm))), b_.less(1.0, scale));
      adjustScale(scale, overflows);
      isInOrder = either(isInOrder, overflows);
    }
    const Value taken = result_.append(
        Check{"the loss or a gradient is not finite, so the step has changed no weight\n"
              "  try: check the inputs, or lower the learning rate",
              /*guardsStep=*/true},
        {isInOrder, b_.cast(isTaken_, DType::I64)}, {DType::I64, {}}, {});
    const Value steps = own("steps", DType::I64);
    const Value count = b_.add(steps, taken);
    replace(steps, count);
    step_ = b_.cast(b_.max(count, 1.0), DType::F64);
    const Tensor rate = Tensor::of(Scalar::of(DType::F32, options_.settings.at("lr")));
    rate_ = result_.append(Input{.name = options_.entry + "/learning_rate",
                                 .isVariable = true,
                                 .initial = std::make_shared<Tensor>(rate),
                                 .isLearningRate = true},
                           {}, rate.type(), {{"Step", options_.entry}});
    replace(rate_, rate_);
  }

  void adjustScale(Value scale, Value overflows) {
    const Value streak = own("steps_at_scale", DType::I64);
    const Value longer = b_.add(streak, b_.cast(isTaken_, DType::I64));
    const Value grows = b_.map(Opcode::LessEqual, kStepsToGrow, longer);
    const Value grown = b_.select(grows, b_.min(b_.mul(scale, 2.0), kLargestScale), scale);
    replace(scale, b_.select(overflows, b_.mul(scale, 0.5), grown));
    replace(streak, b_.select(either(overflows, grows), b_.scalar(DType::I64, 0), longer));
  }

  Value capped(Value weight, const NormCap& cap) {
    Axes others = allAxes(weight->rank());
    std::erase(others, cap.axis);
    const Value norm =
        b_.map(Opcode::Sqrt, {b_.reduce(Opcode::Add, b_.mul(weight, weight), others, true)});
    return b_.mul(weight, b_.div(cap.norm, b_.max(norm, cap.norm)));
  }

  void train(Value weight, Value gradient, Value factor) {
    const std::string& name = nameOf(weight);
    b_.setOrigin({"Update", name});
    if (factor) gradient = b_.mul(gradient, b_.cast(factor, weight->dtype()));
    if (const auto most = options_.clipValue) gradient = b_.min(b_.max(gradient, -*most), *most);
    const auto keep = [&](std::string_view slot, const std::function<Value(Value)>& next) {
      const Value old =
          b_.variable(fmt::format("{}/{}/{}", options_.entry, slot, name), weight->type);
      return advance(old, next(old));
    };
    const Value next = options_.optimizer->rule(
        {b_, options_.settings, weight, gradient, b_.cast(rate_, weight->dtype()), step_, keep});
    const auto cap = options_.caps.find(name);
    advance(weight, cap == options_.caps.end() ? next : capped(next, cap->second));
  }

  const StepOptions& options_;
  Graph result_;
  Builder b_{result_};
  Value randomState_ = nullptr;
  /// Scalars: whether variables change, and what Update says.
  Value isTaken_ = nullptr;
  Value rate_ = nullptr;
  Value step_ = nullptr;
};

}  // namespace

Graph addStep(const Graph& graph, const StepOptions& options) {
  return StepBuilder(options).build(graph);
}

}  // namespace salicon
