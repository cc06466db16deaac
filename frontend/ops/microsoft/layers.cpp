// onnxruntime's fused normalizations and activations.
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"

namespace salicon::frontend {
namespace {

/// onnxruntime's default for its Skip and Embed operators.
constexpr double kFusedEpsilon = 1e-12F;

/// Normalizes, scales, and adds `shift`, which may be null. The result has the scale's type.
Value normalize(Builder& b, const Normalization& how, Value x, Value scale, Value shift) {
  Value y = b.composite(how, {widen(b, x)});
  y = b.mul(y, b.cast(scale, y->dtype()));
  return b.cast(shift ? b.add(y, b.cast(shift, y->dtype())) : y, scale->dtype());
}

Results importSimplifiedLayerNormalization(const OnnxNode& node, Builder& b) {
  const Value x = widen(b, node.input(0));
  const Normalization how{axesBetween(node.axis(x->rank(), -1), x->rank()),
                          node.real("epsilon", 1e-5F), false};
  const Value y = normalize(b, how, x, node.input(1), nullptr);
  if (!node.hasOutput(1)) return y;
  const Value square = b.add(b.mean(b.mul(x, x), how.axes, true), how.epsilon);
  return std::vector{y, b.div(1.0, power(b, square, 0.5))};
}

/// Only the centred operator has a shift, which comes before the bias among its inputs.
Operator skipNormalization(std::string_view name, bool centered) {
  return {name,
          [=](const OnnxNode& node, Builder& b) {
            const Value x = node.input(0, 1);
            Value sum = b.add(x, node.input(1));
            if (const Value bias = node.optionalInput(centered ? 4 : 3)) sum = b.add(sum, bias);
            const Normalization how{{x->rank() - 1}, node.real("epsilon", kFusedEpsilon), centered};
            const Value shift = centered ? node.optionalInput(3) : nullptr;
            const Value y = b.cast(normalize(b, how, sum, node.input(2), shift), x->dtype());
            return std::vector<Value>{y, nullptr, nullptr, sum};
          },
          "No `mean` or `inv_std_var`"};
}

Results importEmbedLayerNormalization(const OnnxNode& node, Builder& b) {
  const Value tokens = node.input(0, 2);
  const Value positions = node.hasInput(8) ? node.input(8) : b.iota(tokens->shape()[1]);
  Value sum = b.add(lookUp(b, node.input(2, 2), tokens), lookUp(b, node.input(3, 2), positions));
  if (node.hasInput(1)) {
    sum = b.add(sum, lookUp(b, node.input(4, 2), node.input(1)));
  } else {
    node.ignoreInputs({4});
  }
  const Normalization how{{sum->rank() - 1}, node.real("epsilon", kFusedEpsilon)};

  Value lengths = b.broadcast(b.scalar(DType::I32, 0), {tokens->shape()[0]});
  if (node.hasInput(7)) {
    const Value isToken = b.map(Opcode::Equal, node.input(7, 2), 1.0);
    lengths = b.reduce(Opcode::Add, b.cast(isToken, DType::I32), {1});
  }
  return std::vector{normalize(b, how, sum, node.input(5), node.input(6)), lengths, sum};
}

/// With a bias if the node has one.
Operator gelu(std::string_view name, bool approximate) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const Value x = node.input(0);
            return b.composite(Gelu{approximate}, {node.hasInput(1) ? b.add(x, node.input(1)) : x});
          }};
}

Value importQuickGelu(const OnnxNode& node, Builder& b) {
  const Value x = widen(b, node.input(0));
  return b.cast(swish(b, x, node.real("alpha", 1.702F)), node.input(0)->dtype());
}

}  // namespace

Operators microsoftLayerOperators() {
  return {
      // onnxruntime puts this one in ONNX's default domain, where it is RMSNormalization's twin.
      {"SimplifiedLayerNormalization", importSimplifiedLayerNormalization},
      {"RMSNormalization", importSimplifiedLayerNormalization},
      gelu("com.microsoft.BiasGelu", false),
      {"com.microsoft.EmbedLayerNormalization", importEmbedLayerNormalization},
      gelu("com.microsoft.FastGelu", true),
      gelu("com.microsoft.Gelu", false),
      {"com.microsoft.QuickGelu", importQuickGelu},
      skipNormalization("com.microsoft.SkipLayerNormalization", true),
      skipNormalization("com.microsoft.SkipSimplifiedLayerNormalization", false),
  };
}

}  // namespace salicon::frontend
