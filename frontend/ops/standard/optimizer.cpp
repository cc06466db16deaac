// One step of an optimiser, from the domain ai.onnx.preview.training.
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

using Values = std::vector<Value>;

/// One tensor's part in a step. The gradient includes that of the L2 penalty.
struct Step {
  Value rate;
  /// The number of steps before this one.
  Value count;
  Value weights;
  Value gradient;
  Values states;
};

/// Returns the new weights and then the new states.
using Rule = Values (*)(const OnnxNode&, Builder&, const Step&);

/// The inputs are the rate, the count, all the weights, all the gradients, and then each kind of
/// state for all the tensors. The outputs are in the same order.
Operator optimizer(std::string_view name, int states, Rule rule) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const int tensors = node.outputCount() / (1 + states);
            requireLength("the list of inputs", node.inputs().size(), 2 + tensors * (2 + states));
            Values results(node.outputCount());
            for (int i = 0; i < tensors; ++i) {
              const auto operand = [&](int kind) { return node.input(2 + kind * tensors + i); };
              const auto scalar = [&](int index) {
                return b.cast(toScalar(b, node.input(index)), operand(0)->dtype());
              };
              const Value penalty = b.mul(operand(0), node.real("norm_coefficient", 0));
              Step step{scalar(0), scalar(1), operand(0), b.add(penalty, operand(1))};
              for (int state = 0; state < states; ++state)
                step.states.push_back(operand(2 + state));
              for (int kind = 0; Value next : rule(node, b, step))
                results[kind++ * tensors + i] = next;
            }
            return results;
          }};
}

Value rootOf(const OnnxNode& node, Builder& b, Value squares) {
  return b.add(power(b, squares, 0.5), node.real("epsilon", 1e-6F));
}

Values adagrad(const OnnxNode& node, Builder& b, const Step& step) {
  const Value rate = b.div(step.rate, b.add(b.mul(step.count, node.real("decay_factor", 0)), 1.0));
  const Value squares = b.add(step.states[0], power(b, step.gradient, 2));
  const Value direction = b.div(step.gradient, rootOf(node, b, squares));
  return {b.sub(step.weights, b.mul(rate, direction)), squares};
}

Values adam(const OnnxNode& node, Builder& b, const Step& step) {
  const auto average = [&](Value old, Value current, double decay) {
    const Value kept = b.mul(old, decay);
    return b.add(kept, b.mul(current, 1 - decay));
  };
  const auto bias = [&](double decay) { return b.sub(1.0, b.map(Opcode::Pow, decay, step.count)); };
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const Value mean = average(step.states[0], step.gradient, alpha);
  const Value squares = average(step.states[1], power(b, step.gradient, 2), beta);
  const Value raised = b.mul(step.rate, power(b, bias(beta), 0.5));
  const Value corrected = b.div(raised, bias(alpha));
  const Value rate = b.select(b.less(0.0, step.count), corrected, step.rate);
  const Value moved = b.sub(step.weights, b.mul(rate, b.div(mean, rootOf(node, b, squares))));
  return {b.mul(moved, 1 - node.real("norm_coefficient_post", 0)), mean, squares};
}

Values momentum(const OnnxNode& node, Builder& b, const Step& step) {
  const double alpha = node.real("alpha");
  const Value damped = b.mul(step.gradient, node.real("beta"));
  const Value push = b.select(b.less(0.0, step.count), damped, step.gradient);
  const Value velocity = b.add(b.mul(step.states[0], alpha), push);
  const bool looksAhead = node.choice("mode", {"standard", "nesterov"}) == "nesterov";
  const Value direction = looksAhead ? b.add(step.gradient, b.mul(velocity, alpha)) : velocity;
  return {b.sub(step.weights, b.mul(step.rate, direction)), velocity};
}

}  // namespace

Operators optimizerOperators() {
  return {
      optimizer("ai.onnx.preview.training.Adagrad", 1, adagrad),
      optimizer("ai.onnx.preview.training.Adam", 2, adam),
      optimizer("ai.onnx.preview.training.Momentum", 1, momentum),
  };
}

}  // namespace salicon::frontend
