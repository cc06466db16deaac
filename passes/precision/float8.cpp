// The two 8-bit floats that GPUs have: see `hasCasts`.
#include "ir/graph/coded_types.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"
#include "passes/precision/passes.h"
#include "passes/precision/scales.h"

namespace salicon {
namespace {

/// An operand that shows `codes * scale`. The scale has the shape of the codes, and may be null.
struct ScaledFloat8 {
  Viewed viewed;
  Value codes = nullptr;
  Value scale = nullptr;
};

std::optional<ScaledFloat8> asScaledFloat8(Value operand) {
  // A 16-bit model rounds what it dequantizes, and loses nothing if that is left out.
  const auto changesWidth = [](Value value) {
    return value->isMap(Opcode::Cast) && isFloat(value->dtype()) &&
           isFloat(value->operands[0]->dtype());
  };
  ScaledFloat8 parts{Viewed(operand)};
  Value value = parts.viewed.source;
  while (changesWidth(value)) {
    const Viewed inner(value->operands[0]);
    parts.viewed.views.insert(parts.viewed.views.end(), inner.views.begin(), inner.views.end());
    value = parts.viewed.source = inner.source;
  }
  if (value->isMap(Opcode::Mul) && value->dtype() == DType::F32) {
    parts.scale = value->operands[1];
    value = value->operands[0];
  }
  if (!value->isMap(Opcode::Cast) || value->operands[0]->dtype() != DType::F8E4M3FN ||
      !parts.viewed.padsWithZeros()) {
    return std::nullopt;
  }
  parts.codes = value->operands[0];
  return parts;
}

}  // namespace

Graph expandFloat8(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    return isCodedCast(node) ? spellCast(b, operands[0], node->dtype()) : nullptr;
  });
}

Graph multiplyAsFloat8(const Graph& graph, const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* contract = node->as<Contract>();
    if (!contract || node->foldable || contract->accumulator != DType::F32) return nullptr;
    const std::optional<ScaledFloat8> lhs = asScaledFloat8(operands[0]);
    const std::optional<ScaledFloat8> rhs = asScaledFloat8(operands[1]);
    if (!lhs || !rhs || !hooks.multipliesBytes(node)) return nullptr;

    Value scale = nullptr;
    for (const auto& [side, labels] :
         {std::tie(*lhs, contract->lhs), std::tie(*rhs, contract->rhs)}) {
      if (!side.scale) continue;
      const Value each = forEachResult(b, node, side.viewed.of(b, side.scale), labels);
      if (!each) return nullptr;
      scale = scale ? b.mul(scale, each) : each;
    }
    const Value sums =
        b.graph().append(Contract{contract->lhs, contract->rhs, DType::F32, DType::F8E4M3FN},
                         {lhs->viewed.of(b, b.cast(lhs->codes, DType::F32)),
                          rhs->viewed.of(b, b.cast(keptConstant(rhs->codes), DType::F32))},
                         {DType::F32, node->shape()}, node->attributes);
    return b.cast(scale ? b.mul(sums, scale) : sums, node->dtype());
  });
}

}  // namespace salicon
