// What onnxruntime's optimiser makes of convolutions, Gemms and pools: it joins them to the
// activation that follows, or puts their channels last.
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/plain.h"
#include "frontend/ops/standard/activation.h"

namespace salicon::frontend {
namespace {

/// FusedConv lists its activation's parameters, and FusedGemm names them.
Value applyActivation(const OnnxNode& node, Builder& b, Value x) {
  const std::string name = node.text("activation", "");
  const Reals listed = node.reals("activation_params", Reals{});
  const auto parameter = [&](size_t position, const std::string& key, std::optional<double> usual) {
    return position < listed.size() ? listed[position] : node.real("activation_" + key, usual);
  };
  const auto alpha = [&](std::optional<double> usual = {}) { return parameter(0, "alpha", usual); };
  const auto beta = [&](std::optional<double> usual = {}) { return parameter(1, "beta", usual); };
  if (name.empty()) return x;
  if (name == "Relu") return b.max(x, 0.0);
  if (name == "Tanh") return b.map(Opcode::Tanh, {x});
  if (name == "Sigmoid") return logistic(b, x);
  if (name == "Softplus") return smoothRamp(b, x);
  if (name == "Softsign") return smoothSign(b, x);
  if (name == "Clip") return clamp(b, x, alpha(), beta());
  if (name == "LeakyRelu") return scaledBelowZero(b, x, alpha(0.01));
  if (name == "ThresholdedRelu") return zeroUpTo(b, x, alpha(1));
  if (name == "HardSigmoid") return hardLogistic(b, x, alpha(0.2), beta(0.5));
  if (name == "HardSwish") return b.mul(x, hardLogistic(b, x, 1.0 / 6, 0.5));
  if (name == "Elu") return exponentialBelowZero(b, x, x, alpha(1));
  if (name == "ScaledTanh") return scaledTanh(b, x, alpha(), beta());
  if (name == "ParametricSoftplus") return scaledSmoothRamp(b, x, alpha(), beta());
  if (name == "Selu") {
    return b.mul(exponentialBelowZero(b, x, x, alpha(1.67326319F)),
                 parameter(1, "gamma", 1.05070102F));
  }
  refuse(ErrorCode::UnsupportedOperator, "activation '{}' is not supported", name);
}

Value activated(const OnnxNode& node, Builder& b, Value x) {
  return b.cast(applyActivation(node, b, widen(b, x)), x->dtype());
}

/// Input 3 is added before the activation.
Value importFusedConv(const OnnxNode& node, Builder& b) {
  const Value y =
      applyPlain(node, b, "Conv", {node.input(0), node.input(1), node.optionalInput(2)});
  return activated(node, b, node.hasInput(3) ? b.add(y, node.input(3)) : y);
}

Value importFusedGemm(const OnnxNode& node, Builder& b) {
  return activated(
      node, b, applyPlain(node, b, "Gemm", {node.input(0), node.input(1), node.optionalInput(2)}));
}

/// The filters have their channels last too, as the optimiser writes them. The schema says first.
Value importNhwcConv(const OnnxNode& node, Builder& b) {
  const std::vector operands{toChannelsFirst(b, node.input(0)), toChannelsFirst(b, node.input(1)),
                             node.optionalInput(2)};
  return toChannelsLast(b, applyPlain(node, b, "Conv", operands));
}

Value importNhwcMaxPool(const OnnxNode& node, Builder& b) {
  return toChannelsLast(b, applyPlain(node, b, "MaxPool", {toChannelsFirst(b, node.input(0))}));
}

}  // namespace

Operators microsoftFusedOperators() {
  return {
      {"com.microsoft.FusedConv", importFusedConv},
      {"com.microsoft.FusedGemm", importFusedGemm},
      {"com.microsoft.NhwcConv", importNhwcConv},
      {"com.microsoft.NhwcMaxPool", importNhwcMaxPool},
  };
}

}  // namespace salicon::frontend
