#include <algorithm>

#include "ir/graph/rewrite.h"
#include "passes/precision/passes.h"
#include "passes/precision/sensitivity.h"

namespace salicon {
namespace {

Graph withKeptInFp32(const Graph& graph, const std::set<Value>& kept) {
  return copyOf(graph, [&](Value node, Op& op, Attributes& attributes) {
    op = withBodies(op, [&](const Graph& body) { return withKeptInFp32(body, kept); });
    // Only an attention's result matters, and the node that reads it keeps that.
    attributes.keepsFp32 |= kept.contains(node) && !node->asComposite<Attention>() &&
                            !node->asComposite<AttentionGradient>();
  });
}

}  // namespace

Graph keepSensitiveInFp32(const Graph& graph) {
  return withKeptInFp32(graph, findRoundingSensitive(graph));
}

DType operandTypeFor(DType dtype, Precision precision) {
  if (dtype != DType::F32) return dtype;
  return precision == Precision::FP16   ? DType::F16
         : precision == Precision::BF16 ? DType::BF16
                                        : DType::F32;
}

// The graph stays F32. Narrowing happens where it pays, at a contraction's operands and (see
// chooseStorageTypes) in the memory between layers, while sums, statistics and everything inside a
// kernel keep their range.
Graph setPrecision(const Graph& graph, Precision precision) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (node->foldable) return nullptr;
    const Precision allowed = node->attributes.keepsFp32 ? Precision::Model : precision;
    Op op = node->op;
    if (node->asComposite<Attention>() || node->asComposite<AttentionGradient>()) {
      CompositeKind& kind = std::get<Composite>(op).kind;
      auto* gradient = std::get_if<AttentionGradient>(&kind);
      const auto matrices = std::span(operands).first(gradient ? gradient->matrices() : 3);
      const DType first = originalType(operands[0]);
      const bool isUniform =
          std::ranges::count(matrices, first, originalType) == std::ssize(matrices);
      const DType given = isUniform ? first : computeType(node->dtype());
      Attention& attention = gradient ? gradient->attention : std::get<Attention>(kind);
      attention.operandType = operandTypeFor(given, allowed);
      attention.allowsTF32 = attention.operandType == DType::F32 && allowed == Precision::TF32;
    } else if (node->asComposite<Recurrence>()) {
      auto& layer = std::get<Recurrence>(std::get<Composite>(op).kind);
      layer.operandType = operandTypeFor(node->dtype(), allowed);
    } else if (auto* contract = std::get_if<Contract>(&op);
               contract && node->dtype() == DType::F32) {
      contract->operandType = operandTypeFor(contract->operandType, allowed);
      contract->allowsTF32 = allowed == Precision::TF32;
    } else {
      return nullptr;
    }
    return b.graph().append(std::move(op), operands, node->type, node->attributes);
  });
}

}  // namespace salicon
