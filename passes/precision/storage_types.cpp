#include <ranges>

#include "ir/graph/weights.h"
#include "passes/precision/passes.h"

namespace salicon {
namespace {

bool isLayerWithWeights(Value anchor) {
  return anchor && anchor->as<Contract>() && isFromWeights(anchor->operands[1]);
}

/// The results and the operands of the nodes that `--keep-fp32` names, through any views. So are
/// the results of Scatters that combine their updates in memory, and of those that overwrite them,
/// and the tensors of custom operators.
ValueMap<bool> findKeptInFp32(const Graph& graph) {
  ValueMap<bool> isKept(graph);
  for (Value node : graph.nodes()) {
    isKept[node] = node->attributes.keepsFp32 || (node->as<View>() && isKept[node->operands[0]]);
  }
  for (Value node : graph.nodes() | std::views::reverse) {
    if (!node->attributes.keepsFp32 && !(node->as<View>() && isKept[node])) continue;
    for (Value operand : node->operands) isKept[operand] = true;
  }
  for (Value node : graph.nodes()) {
    const auto* scatter = node->as<Scatter>();
    if (scatter && (scatter->combiner || isKept[node->operands[0]])) isKept[node] = true;
    if (!node->as<Custom>()) continue;
    isKept[node] = true;
    for (Value operand : node->operands) isKept[operand] = true;
  }
  return isKept;
}

}  // namespace

// An F32 value is kept narrow if a contraction would round it anyway, or if it comes straight from
// a layer whose weights are narrow. Statistics, matmuls of two activations and loop state stay
// wide. The left operand of an integer matmul is kept in the type that it is multiplied in.
ValueMap<DType> chooseStorageTypes(const Graph& graph, const std::vector<Group>& groups) {
  ValueMap<DType> types(graph, DType::F32);
  for (Value node : graph.nodes()) types[node] = node->dtype();
  const ValueMap<bool> isKept = findKeptInFp32(graph);
  const auto narrow = [&](Value value, DType to) {
    if (value->dtype() == DType::F32 && isNarrowFloat(to) && !value->as<Result>() && !isKept[value])
      types[value] = to;
  };
  for (Value node : graph.nodes() | std::views::reverse) {
    if (const auto* contract = node->as<Contract>()) {
      narrow(node->operands[0], contract->operandType);
      if (!isFloat(node->dtype()) && contract->operandType != node->dtype()) {
        for (Value value = node->operands[0]; !value->as<Result>() && !value->as<Custom>();
             value = value->operands[0]) {
          types[value] = contract->operandType;
          if (!value->as<View>() && !widens(value)) break;
        }
      }
    }
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (const auto storage = needsOf(node, i).storage) narrow(node->operands[i], *storage);
    }
    if (node->as<View>()) narrow(node->operands[0], types[node]);
  }
  for (const Group& group : groups) {
    if (!isLayerWithWeights(group.anchor)) continue;
    for (Value result : group.epilogueResults())
      narrow(result, group.anchor->as<Contract>()->operandType);
  }
  return types;
}

}  // namespace salicon
