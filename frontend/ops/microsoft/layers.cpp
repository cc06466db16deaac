// onnxruntime's fused normalizations and activations.
#include "frontend/node/broadcasting.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/standard/quantization.h"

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

/// The mean that is subtracted, and the factor that follows.
std::pair<Value, Value> statisticsOf(Builder& b, const Normalization& how, Value x) {
  const Value average = b.mean(x, how.axes, true);
  const Value mean =
      how.centered ? average : b.broadcast(b.scalar(x->dtype(), 0), average->shape());
  if (how.centered) x = b.sub(x, mean);
  const Value square = b.add(b.mean(b.mul(x, x), how.axes, true), how.epsilon);
  return {mean, b.div(1.0, power(b, square, 0.5))};
}

Results importSimplifiedLayerNormalization(const OnnxNode& node, Builder& b) {
  const Value x = widen(b, node.input(0));
  const Normalization how{axesBetween(node.axis(x->rank(), -1), x->rank()),
                          node.real("epsilon", 1e-5F), false};
  const Value y = normalize(b, how, x, node.input(1), nullptr);
  if (!node.hasOutput(1)) return y;
  return std::vector{y, statisticsOf(b, how, x).second};
}

/// Only the centred operator has a shift, which comes before the bias among its inputs.
Operator skipNormalization(std::string_view name, bool centered) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const Value x = node.input(0, 1);
            Value sum = b.add(x, broadcastInRun(b, node.input(1), x->shape()));
            if (const Value bias = node.optionalInput(centered ? 4 : 3)) sum = b.add(sum, bias);
            const Normalization how{{x->rank() - 1}, node.real("epsilon", kFusedEpsilon), centered};
            const Value shift = centered ? node.optionalInput(3) : nullptr;
            const Value y = b.cast(normalize(b, how, sum, node.input(2), shift), x->dtype());
            if (!node.hasOutput(1) && !node.hasOutput(2))
              return std::vector<Value>{y, nullptr, nullptr, sum};
            const auto [mean, inverse] = statisticsOf(b, how, b.cast(sum, DType::F32));
            return std::vector{y, mean, inverse, sum};
          }};
}

/// Gives the real rows, of the table at an input, that some indices name.
using TableLookup = std::function<Value(int input, Value indices)>;

Results embed(const OnnxNode& node, Builder& b, const TableLookup& rowsOf, Value positions,
              Value scale, Value shift) {
  const Value tokens = node.input(0, 2);
  const Value words = rowsOf(2, tokens);
  Value sum = b.add(words, rowsOf(3, positions ? positions : b.iota(tokens->shape()[1])));
  if (node.hasInput(1)) {
    sum = b.add(sum, rowsOf(4, node.input(1)));
  } else {
    node.ignoreInputs({4});
  }
  const Normalization how{{sum->rank() - 1}, node.real("epsilon", kFusedEpsilon)};

  Value lengths = b.broadcast(b.scalar(DType::I32, 0), {tokens->shape()[0]});
  if (node.hasInput(7)) {
    const Value isToken = b.map(Opcode::Equal, node.input(7, 2), 1.0);
    lengths = b.reduce(Opcode::Add, b.cast(isToken, DType::I32), {1});
  }
  return std::vector{normalize(b, how, sum, scale, shift), lengths, sum};
}

Results importEmbedLayerNormalization(const OnnxNode& node, Builder& b) {
  const auto rowsOf = [&](int input, Value indices) {
    return lookUp(b, node.input(input, 2), indices);
  };
  return embed(node, b, rowsOf, node.optionalInput(8), node.input(5), node.input(6));
}

/// Inputs 2 to 6 are quantised. Their scales start at input 8, and their zero points at 13.
Results importQEmbedLayerNormalization(const OnnxNode& node, Builder& b) {
  const auto real = [&](int input, Value codes) {
    const Value scale = toScalar(b, node.input(input + 6));
    return dequantize(b, codes, scale, toScalar(b, node.input(input + 11)));
  };
  const auto rowsOf = [&](int input, Value indices) {
    return real(input, lookUp(b, keepNarrow(b, node.input(input, 2)), indices));
  };
  if (!node.hasInput(1)) node.ignoreInputs({10, 15});
  const Value scale = real(5, node.input(5));
  return embed(node, b, rowsOf, nullptr, scale, real(6, node.input(6)));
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
      {"com.microsoft.QEmbedLayerNormalization", importQEmbedLayerNormalization},
      {"com.microsoft.QuickGelu", importQuickGelu},
      skipNormalization("com.microsoft.SkipLayerNormalization", true),
      skipNormalization("com.microsoft.SkipSimplifiedLayerNormalization", false),
  };
}

}  // namespace salicon::frontend
