#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {

// The graph stays F32. Narrowing happens where it pays, at a contraction's operands and (see
// chooseStorageTypes) in the memory between layers, while sums, statistics and everything inside a
// kernel keep their range.
Graph setPrecision(const Graph& graph, Precision precision) {
  // No schedule multiplies in TF32, and F32 is within what that precision allows.
  const DType factor = precision == Precision::FP16   ? DType::F16
                       : precision == Precision::BF16 ? DType::BF16
                                                      : DType::F32;
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!node->as<Contract>() || node->dtype() != DType::F32 || node->foldable) return nullptr;
    Contract contract = *node->as<Contract>();
    if (contract.factor == DType::F32) contract.factor = factor;
    return b.graph().append(std::move(contract), operands, node->type, node->origin);
  });
}

}  // namespace salicon
