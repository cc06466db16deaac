// onnxruntime's mixtures of experts. Each token multiplies the weights of its own experts, where
// they are stored, and no others.
#include <algorithm>
#include <cmath>

#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/packed_weights.h"
#include "frontend/ops/standard/quantization.h"
#include "ir/graph/weights.h"

namespace salicon::frontend {
namespace {

/// One layer of all the experts: weights [experts, outputs, inputs], and a bias that may be null.
struct Projection {
  Value weights = nullptr;
  Value bias = nullptr;
};

/// Gives a node's layer 0, 1 or 2, which has so many inputs. The last may have no weights.
using Projections = std::function<Projection(int layer, Expr inputs)>;

/// From [tokens, choices, inputs] to [tokens, choices, outputs], by the experts in `chosen`.
Value project(Builder& b, const Projection& layer, Value x, Value chosen) {
  const Value weights = b.cast(b.gather(layer.weights, chosen, 0), x->dtype());
  const Value y = b.contract(x, {0, 1, 3}, weights, {0, 1, 2, 3}, 3);
  return layer.bias ? b.add(y, b.cast(b.gather(layer.bias, chosen, 0), x->dtype())) : y;
}

/// Of the first layer's results, and the third's, which may be null.
Value activate(const OnnxNode& node, Builder& b, Value gate, Value linear) {
  const std::string kind = node.choice(
      "activation_type", {"relu", "gelu", "silu", "swiglu", "identity", "relu2", "geglu"});
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  const double limit = node.real("swiglu_limit", HUGE_VAL);
  const double alpha = node.real("activation_alpha", 1);
  const double beta = node.real("activation_beta", 0);
  const bool limitsLast = node.flag("swiglu_limit_after_activation");
  if (kind == "swiglu" || kind == "geglu") {
    if (fusion < 0 || fusion > 2 || (fusion == 0) != (linear != nullptr)) {
      refuse("'{}' needs either a third layer or a 'swiglu_fusion' of 1 or 2", kind);
    }
    if (!linear) {
      const Expr half = floorDiv(gate->shape()[2], 2);
      const int64_t step = fusion == 1 ? 2 : 1;
      linear = b.slice(gate, 2, fusion == 1 ? 1 : half, half, step);
      gate = b.slice(gate, 2, 0, half, step);
    }
  }
  if (kind == "swiglu") {
    gate = limitsLast ? b.min(swish(b, gate, alpha), limit) : swish(b, b.min(gate, limit), alpha);
    linear = b.add(clamp(b, linear, -limit, limit), beta);
  } else if (kind == "gelu" || kind == "geglu") {
    gate = b.composite(Gelu{.approximate = true}, {gate});
  } else if (kind == "silu") {
    gate = swish(b, gate, 1);
  } else if (kind != "identity") {
    gate = b.max(gate, 0.0);
    if (kind == "relu2") gate = b.mul(gate, gate);
  }
  return linear ? b.mul(gate, linear) : gate;
}

/// The shares of the chosen experts are from `given`, or else from the softmax of the scores.
Value mixExperts(const OnnxNode& node, Builder& b, const Projections& projections, Value given) {
  if (node.flag("use_sparse_mixer"))
    refuse(ErrorCode::UnsupportedOperator, "attribute 'use_sparse_mixer' is not supported");
  const Value input = node.input(0, 2);
  const Value x = mergeLeadingAxes(b, widen(b, input), input->rank() - 1);
  const Expr tokens = x->shape()[0];
  const Expr hidden = x->shape()[1];
  const Projection first = projections(0, hidden);
  const Shape routing{tokens, first.weights->shape()[0]};
  const int64_t choices = node.integer("k", 1);
  if (choices < 1) refuse("attribute 'k' is {}", choices);
  b.require(lessEqual(choices, routing[1]), "attribute 'k' is more than the experts");

  const Value scores = b.conform(widen(b, node.input(1, 2)), routing, "the router's scores");
  const Value chosen = b.composite(Sort{1, /*descending=*/true, choices}, {scores});
  Value shares = given ? b.conform(widen(b, given), routing, "the router's weights")
                       : b.composite(Softmax{1}, {scores});
  shares = takeAlong(b, shares, chosen, 1);
  if (node.flag("normalize_routing_weights"))
    shares = b.div(shares, b.reduce(Opcode::Add, shares, {1}, true));

  const auto apply = [&](Projection layer, Value operand) -> Value {
    if (!layer.weights) return nullptr;
    requireLength("the shape of the experts' weights", layer.weights->rank(), 3);
    const Expr outputs = layer.weights->shape()[1];
    layer.weights = b.conform(layer.weights, {routing[1], outputs, operand->shape()[2]},
                              "the experts' weights");
    if (layer.bias)
      layer.bias = b.conform(layer.bias, {routing[1], outputs}, "the experts' biases");
    return project(b, layer, operand, chosen);
  };
  const Value each = b.broadcast(withAxis(b, x, 1), {tokens, choices, hidden});
  const Value gate = apply(first, each);
  const Value inner = activate(node, b, gate, apply(projections(2, hidden), each));
  const Value results = apply(projections(1, inner->shape()[2]), inner);
  const Value mixed = b.reduce(Opcode::Add, b.mul(results, withAxis(b, shares, 2)), {1});
  return b.reshape(b.cast(mixed, input->dtype()), input->shape());
}

Value importMoE(const OnnxNode& node, Builder& b) {
  const auto projections = [&](int layer, Expr /*inputs*/) -> Projection {
    const int index = 2 + 2 * layer;
    if (layer == 2 && !node.hasInput(index)) return {};
    return {node.input(index, 3), node.optionalInput(index + 1)};
  };
  return mixExperts(node, b, projections, nullptr);
}

/// A layer of QMoE has its codes, scales and bias in a row, and its zero points after all of those.
Projection quantizedProjection(const OnnxNode& node, Builder& b, int layer, Expr inputs) {
  constexpr int kFirstZeroPoints = 11;
  const int index = 2 + 3 * layer;
  const int64_t bits = checkedBits(node.integer(fmt::format("fc{}_expert_weight_bits", layer + 1),
                                                node.integer("expert_weight_bits", 4)));
  if (layer == 2 && !node.hasInput(index)) return {};
  const Value bytes = node.input(index, 3);
  const Value scales = node.input(index + 1, 2);
  if (!isStatic(bytes->shape()) || !isStatic(scales->shape()) || !inputs.isConstant() ||
      elementCount(bytes->shape()) == 0) {
    refuse("its experts' weights have an open or an empty shape");
  }
  const int64_t experts = bytes->shape()[0].value();
  const int64_t outputs = bytes->shape()[1].value();
  const int64_t rows = experts * outputs;
  const int64_t depth = inputs.value();
  requireLength("a row of the experts' weights", bytes->shape()[2].value() * 8 / bits, depth);
  const int64_t given = node.integer("block_size", 0);
  const int64_t blocks = scales->rank() == 2 ? 1 : scales->shape()[2].value();
  const int64_t blockSize = given > 0 && blocks > 1 ? given : depth / std::max<int64_t>(blocks, 1);
  if (depth == 0 || blocks * blockSize != depth)
    refuse("{} blocks of {} do not make up a row of {} weights", blocks, blockSize, depth);

  const auto requireLeading = [&](Value each, size_t axes) {
    if (each->rank() < 2 ||
        !std::equal(bytes->shape().begin(), bytes->shape().begin() + axes, each->shape().begin()))
      refuse("{} does not go with weights of {}", toString(each->type), toString(bytes->type));
  };
  requireLeading(scales, 2);
  const auto spread = [&](Value each) {
    return repeatBlocks(b, b.reshape(each, {rows, blocks}), 1, blockSize, depth);
  };
  Value zero = b.scalar(DType::U8, 1 << (bits - 1));
  if (const Value packed = node.optionalInput(kFirstZeroPoints + layer)) {
    requireLeading(packed, packed->rank() == 2 ? 1 : 2);
    zero = spread(packed->rank() == 2 ? unpackRows(b, packed, experts, outputs, bits)
                                      : unpackRows(b, packed, rows, blocks, bits));
  }
  const Value weights =
      dequantize(b, unpackRows(b, bytes, rows, depth, bits), spread(keepNarrow(b, scales)), zero);
  return {b.reshape(weights, {experts, outputs, depth}), node.optionalInput(index + 2)};
}

Value importQMoE(const OnnxNode& node, Builder& b) {
  constexpr int kRouterWeights = 14;
  node.choice("quant_type", {"int"});
  // Left unsaid, the layout is the provider's: plain on the CPU, whose models are the F32 ones.
  const int64_t layout = node.integer("weights_prepacked", -1);
  if (layout > 0 || (layout < 0 && node.input(0)->dtype() != DType::F32)) {
    throw Error(ErrorCode::UnsupportedOperator,
                "its weights may be in the layout of onnxruntime's CUDA kernels")
        .withAdvice("export the model for the CPU, or with 'weights_prepacked' 0");
  }
  const auto projections = [&](int layer, Expr inputs) {
    return quantizedProjection(node, b, layer, inputs);
  };
  return mixExperts(node, b, projections, node.optionalInput(kRouterWeights));
}

}  // namespace

Operators microsoftExpertOperators() {
  return {{"com.microsoft.MoE", importMoE, "No `use_sparse_mixer`"},
          {"com.microsoft.QMoE", importQMoE,
           "Integers of 2, 4 or 8 bits that are not prepacked, and no `use_sparse_mixer`"}};
}

}  // namespace salicon::frontend
