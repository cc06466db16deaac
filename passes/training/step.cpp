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

constexpr std::string_view kTerms = "grad_terms";
constexpr std::string_view kLosses = "grad_loss";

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
    for (Value input : model.inputs()) inputs.push_back(b_.copy(input, {}));
    enterStep();
    std::vector<Value> operands = inputs;
    for (Value& operand : operands) {
      if (operand->as<Input>()->seeded) operand = resumeRandomState(operand);
    }
    const Value scale = lossScale();
    const auto [outputs, gradients] = backward(b_, model, operands, scale);
    enterStep();
    const Value isValid = passesChecks(outputs);
    Pairs trained;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (gradients[i]) trained.emplace_back(inputs[i], gradients[i]);
    }
    if (options_.part == StepPart::Whole) {
      update(trained, outputs[0], isValid, scale);
    } else {
      accumulate(trained, outputs[0], options_.countsTerms ? outputs.back() : nullptr, isValid);
      learningRate();
      if (scale) replace(scale, scale);
    }
    const size_t count = outputs.size() - (options_.countsTerms ? 1 : 0);
    for (size_t i = 0;
         const auto& [name, given, replaces] : std::span(model.outputs()).first(count)) {
      const Value value = outputs[i++];
      const Value old = replaces ? inputs[*replaces] : nullptr;
      if (old && old->as<Input>()->seeded) {
        replace(old, old);
        replace(randomState_, value);
      } else if (old && gradients[*replaces]) {
        if (options_.part == StepPart::Backward) replace(old, old);
      } else if (old && value != old && value->type == old->type) {
        advance(old, value);
      } else {
        result_.addOutput(name, value, replaces);
      }
    }
    return std::move(result_);
  }

  Graph buildUpdate(const Graph& model) && {
    // Only the backward pass shows which weights the loss depends on.
    Graph scratch;
    Builder aside(scratch);
    std::vector<Value> inputs;
    for (Value input : model.inputs()) inputs.push_back(aside.copy(input, {}));
    const std::vector<Value> gradients = backward(aside, model, inputs, nullptr).gradients;

    enterStep();
    const auto take = [&](std::string_view name, const Shape& shape) {
      const Value sum = sumCalled(name, shape);
      replace(sum, b_.broadcast(b_.scalar(DType::F32, 0), shape));
      return sum;
    };
    const Value terms = take(kTerms, {});
    const Value loss = b_.div(take(kLosses, {}), terms);
    Pairs trained;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!gradients[i]) continue;
      const Value weight = b_.copy(inputs[i], {});
      trained.emplace_back(weight, take("grad/" + nameOf(weight), weight->shape()));
    }
    update(trained, loss, b_.scalar(DType::Bool, 1), lossScale(), terms);
    result_.addOutput("loss", loss);
    return std::move(result_);
  }

 private:
  /// Each weight with its gradient.
  using Pairs = std::vector<std::pair<Value, Value>>;

  static const std::string& nameOf(Value input) { return input->as<Input>()->name; }

  void enterStep() { b_.setOrigin({"Step", options_.entry}); }

  Differentiated backward(Builder& b, const Graph& model, const std::vector<Value>& operands,
                          Value scale) const {
    std::vector<bool> isTrained;
    for (Value input : model.inputs())
      isTrained.push_back(isVariable(input) && options_.trained.contains(nameOf(input)));
    Differentiated passes = differentiate(b, model, operands, isTrained, scale);
    if (std::ranges::all_of(passes.gradients, std::logical_not{})) {
      refuse(ErrorCode::CannotTrain,
             "the loss depends on none of the weights that are to be trained");
    }
    return passes;
  }

  Value lossScale() {
    return options_.scalesLoss ? own("loss_scale", DType::F32, kFirstScale) : nullptr;
  }

  Value learningRate() {
    const Tensor first = Tensor::of(Scalar::of(DType::F32, options_.settings.at("lr")));
    const Value rate = result_.append(Input{.name = options_.entry + "/learning_rate",
                                            .isVariable = true,
                                            .initial = std::make_shared<Tensor>(first),
                                            .isLearningRate = true},
                                      {}, first.type(), {{"Step", options_.entry}});
    replace(rate, rate);
    return rate;
  }

  Value sumCalled(std::string_view name, const Shape& shape) {
    return result_.append(Input{.name = fmt::format("{}/{}", options_.entry, name),
                                .isVariable = true,
                                .isGradientSum = true},
                          {}, {DType::F32, shape}, b_.attributes());
  }

  /// Each sum is weighted by the loss's terms, so that calls and workers need not have as many as
  /// each other. A failed check leaves a NaN, which stops the update wherever the sums are added.
  void accumulate(const Pairs& trained, Value loss, Value count, Value isValid) {
    const auto number = [&](double value) { return b_.scalar(DType::F32, value); };
    const auto add = [&](std::string_view name, Value term) {
      const Value sum = sumCalled(name, term->shape());
      replace(sum, b_.add(sum, term));
    };
    const Value terms = count ? b_.cast(count, DType::F32) : number(1);
    const Value mean = b_.cast(b_.reshape(loss, {}), DType::F32);
    const Value total = b_.select(b_.less(0.0, terms), b_.mul(mean, terms), number(0));
    isTaken_ = both(isValid, isFinite(total));
    add(kTerms, terms);
    add(kLosses, b_.select(isValid, total, number(NAN)));
    for (const auto& [weight, gradient] : trained) {
      if (weight->dtype() != DType::F32) {
        refuse(ErrorCode::CannotTrain, "--split-step sums gradients in fp32, and '{}' is {}",
               nameOf(weight), toString(weight->type));
      }
      b_.setOrigin({"Accumulate", nameOf(weight)});
      add("grad/" + nameOf(weight), b_.mul(gradient, terms));
    }
    enterStep();
  }

  /// The gradients are too large by `scale` and by `terms`, either of which may be null.
  void update(const Pairs& trained, Value loss, Value isValid, Value scale, Value terms = nullptr) {
    const Value divisor = scale && terms ? b_.mul(scale, terms) : scale ? scale : terms;
    const Value norm = normOf(trained, divisor);
    judge(loss, isValid, norm, scale);
    const Value factor = factorFor(norm, divisor);
    for (const auto& [weight, gradient] : trained) train(weight, gradient, factor);
    enterStep();
  }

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
  Value isFinite(Value value) {
    return b_.less(b_.map(Opcode::Abs, {b_.reshape(value, {})}), INFINITY);
  }

  /// A checkpoint must hold the random state, so the context's seed only starts it off.
  Value resumeRandomState(Value seed) {
    randomState_ = b_.variable("random_state", TensorType{DType::U64, {}});
    return b_.select(b_.map(Opcode::Equal, randomState_, 0.0), seed, randomState_);
  }

  /// The length of all the gradients, which is not finite if any of their elements is not.
  Value normOf(const Pairs& trained, Value scale) {
    Value sum = b_.scalar(DType::F32, 0);
    for (const auto& [weight, g] : trained) {
      b_.setOrigin({"GradientNorm", nameOf(weight)});
      // With its own Abs, the square is not shared with an optimiser's, and so kept until then.
      const Value size = b_.map(Opcode::Abs, {g});
      sum = b_.add(
          sum, b_.cast(b_.reduce(Opcode::Add, b_.mul(size, size), allAxes(g->rank())), DType::F32));
    }
    enterStep();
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
    rate_ = learningRate();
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
    const auto found = options_.ownSettings.find(name);
    const Settings& settings =
        found == options_.ownSettings.end() ? options_.settings : found->second;
    const double common = options_.settings.at("lr");
    const Value rate =
        settings.at("lr") == common ? rate_ : b_.mul(rate_, settings.at("lr") / common);
    const Value next = options_.optimizer->rule(
        {b_, settings, weight, gradient, b_.cast(rate, weight->dtype()), step_, keep});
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
  return options.part == StepPart::Update ? StepBuilder(options).buildUpdate(graph)
                                          : StepBuilder(options).build(graph);
}

}  // namespace salicon
