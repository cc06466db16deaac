#include "frontend/ops/standard/activation.h"

#include "frontend/node/broadcasting.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

using Formula = Value (*)(const OnnxNode&, Builder&, Value x);

/// A function of one tensor, which rounds to a narrow type only at its end.
Operator activation(std::string_view name, Formula formula) {
  return {name, [formula](const OnnxNode& node, Builder& b) {
            return b.cast(formula(node, b, widen(b, node.input(0))), node.input(0)->dtype());
          }};
}

/// At 0 itself, PyTorch takes the slope of the negative side.
Value isUpToZero(Builder& b, Value x) { return b.map(Opcode::LessEqual, x, 0.0); }

Value sigmoid(const OnnxNode& /*node*/, Builder& b, Value x) { return logistic(b, x); }

Value swish(const OnnxNode& node, Builder& b, Value x) {
  return b.mul(x, logistic(b, node.has("alpha") ? b.mul(x, node.real("alpha")) : x));
}

Value hardSigmoid(const OnnxNode& node, Builder& b, Value x) {
  return hardLogistic(b, x, node.real("alpha", 0.2), node.real("beta", 0.5));
}

Value hardSwish(const OnnxNode& /*node*/, Builder& b, Value x) {
  return b.mul(x, hardLogistic(b, x, 1.0 / 6, 0.5));
}

Value leakyRelu(const OnnxNode& node, Builder& b, Value x) {
  return scaledBelowZero(b, x, node.real("alpha", 0.01));
}

Value thresholdedRelu(const OnnxNode& node, Builder& b, Value x) {
  return zeroUpTo(b, x, node.real("alpha", 1));
}

Value elu(const OnnxNode& node, Builder& b, Value x) {
  return exponentialBelowZero(b, x, x, node.real("alpha", 1));
}

Value celu(const OnnxNode& node, Builder& b, Value x) {
  const double alpha = node.real("alpha", 1);
  return exponentialBelowZero(b, x, b.div(x, alpha), alpha);
}

Value selu(const OnnxNode& node, Builder& b, Value x) {
  return b.mul(exponentialBelowZero(b, x, x, node.real("alpha", 1.67326319F)),
               node.real("gamma", 1.05070102F));
}

Value gelu(const OnnxNode& node, Builder& b, Value x) {
  return b.composite(Gelu{node.choice("approximate", {"none", "tanh"}) == "tanh"}, {x});
}

Value softplus(const OnnxNode& /*node*/, Builder& b, Value x) { return smoothRamp(b, x); }

Value softsign(const OnnxNode& /*node*/, Builder& b, Value x) { return smoothSign(b, x); }

Value mish(const OnnxNode& node, Builder& b, Value x) {
  return b.mul(x, b.map(Opcode::Tanh, {softplus(node, b, x)}));
}

/// An integer is shifted as a real number, and then truncated. Out of range, it keeps its low bits.
Value importShrink(const OnnxNode& node, Builder& b) {
  const DType dtype = node.input(0)->dtype();
  const Value x = widenToFloat(b, node.input(0));
  const double bias = node.real("bias", 0);
  const double threshold = node.real("lambd", 0.5);
  const Value above = b.select(b.less(threshold, x), b.sub(x, bias), b.scalar(x->dtype(), 0));
  const Value y = b.select(b.less(x, -threshold), b.add(x, bias), above);
  return b.cast(isFloat(dtype) || dtype == DType::U64 ? y : b.cast(y, DType::I64), dtype);
}

Value importRelu(const OnnxNode& node, Builder& b) { return b.max(node.input(0), 0.0); }

Value importPRelu(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  Value slope = node.input(1);
  if (node.opset() < 7 && slope->rank() == 1 && x->rank() > 1) {
    slope = alignAt(b, slope, 1, x->rank());
  }
  return b.select(isUpToZero(b, x), b.mul(x, broadcastInRun(b, slope, x->shape())), x);
}

/// A Max or a Min, written so that `x` takes the whole gradient where it is on the bound, as in
/// PyTorch's clamp. Once gradients are built, `simplify` leaves only the Max or the Min.
Value bounded(Builder& b, Opcode extreme, Value x, Value bound) {
  const Value result = b.map(extreme, {x, bound});
  return isFloat(x->dtype()) ? b.select(b.map(Opcode::Equal, {result, x}), x, result) : result;
}

Value importClip(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  if (node.has("min")) x = bounded(b, Opcode::Max, x, b.scalar(x->dtype(), node.real("min")));
  if (node.hasInput(1)) x = bounded(b, Opcode::Max, x, toScalar(b, node.input(1)));
  if (node.has("max")) x = bounded(b, Opcode::Min, x, b.scalar(x->dtype(), node.real("max")));
  if (node.hasInput(2)) x = bounded(b, Opcode::Min, x, toScalar(b, node.input(2)));
  return x;
}

}  // namespace

Value logistic(Builder& b, Value x) {
  return b.div(1.0, b.add(b.map(Opcode::Exp, {b.map(Opcode::Neg, {x})}), 1.0));
}

Value hardLogistic(Builder& b, Value x, double slope, double offset) {
  return clamp(b, b.add(b.mul(x, slope), offset), 0, 1);
}

Value scaledBelowZero(Builder& b, Value x, double slope) {
  return b.select(isUpToZero(b, x), b.mul(x, slope), x);
}

Value exponentialBelowZero(Builder& b, Value x, Value exponent, double alpha) {
  return b.select(isUpToZero(b, x), b.mul(b.sub(b.map(Opcode::Exp, {exponent}), 1.0), alpha), x);
}

Value zeroUpTo(Builder& b, Value x, double threshold) {
  return b.select(b.less(threshold, x), x, b.scalar(x->dtype(), 0));
}

// Written so that the exponential cannot overflow. Abs would have no slope at 0.
Value smoothRamp(Builder& b, Value x) {
  const Value small = b.map(Opcode::Exp, {b.select(isUpToZero(b, x), x, b.map(Opcode::Neg, {x}))});
  return b.add(b.max(x, 0.0), logOfOnePlus(b, small));
}

Value smoothSign(Builder& b, Value x) { return b.div(x, b.add(b.map(Opcode::Abs, {x}), 1.0)); }

Value scaledTanh(Builder& b, Value x, double alpha, double beta) {
  return b.mul(b.map(Opcode::Tanh, {b.mul(x, beta)}), alpha);
}

Value scaledSmoothRamp(Builder& b, Value x, double alpha, double beta) {
  return b.mul(smoothRamp(b, b.mul(x, beta)), alpha);
}

Operators activationOperators() {
  return {
      activation("Celu", celu),
      {"Clip", importClip},
      activation("Elu", elu),
      activation("Gelu", gelu),
      activation("HardSigmoid", hardSigmoid),
      activation("HardSwish", hardSwish),
      activation("LeakyRelu", leakyRelu),
      activation("Mish", mish),
      {"PRelu", importPRelu},
      {"Relu", importRelu},
      activation("Selu", selu),
      {"Shrink", importShrink},
      activation("Sigmoid", sigmoid),
      activation("Softplus", softplus),
      activation("Softsign", softsign),
      activation("Swish", swish),
      activation("ThresholdedRelu", thresholdedRelu),
  };
}

}  // namespace salicon::frontend
