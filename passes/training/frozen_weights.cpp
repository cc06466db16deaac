#include "passes/training/frozen_weights.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/graph/weights.h"

namespace salicon {
namespace {

/// A second copy of less than this costs little, and keeps the faster kernels of packed weights.
constexpr int64_t kFewestFrozenElements = 1 << 16;

/// Finds what is to be stored of a matmul's weights: all of them, or the codes of quantised ones.
void markStored(Value weights, ValueMap<bool>& isFrozen) {
  if (keptConstant(weights)->foldable && !weights->as<View>() && !widens(weights)) {
    isFrozen[weights] = elementCount(weights->shape()).value() >= kFewestFrozenElements;
    return;
  }
  for (Value operand : weights->operands) markStored(operand, isFrozen);
}

}  // namespace

Graph freezeWeights(const Graph& graph, const std::set<std::string>& trained) {
  ValueMap<bool> varies(graph);
  ValueMap<bool> isFrozen(graph);
  for (Value node : graph.nodes()) {
    varies[node] =
        (isVariable(node) && trained.contains(node->as<Input>()->name)) ||
        std::ranges::any_of(node->operands, [&](Value in) -> bool { return varies[in]; });
    if (node->as<Contract>() && varies[node] && isFromWeights(node->operands[1]))
      markStored(node->operands[1], isFrozen);
  }
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!isFrozen[node]) return nullptr;
    const Value constant = isKeptConstant(node) ? operands[0] : b.copy(node, operands);
    return b.graph().append(Materialize{.isFrozen = true}, {constant}, node->type,
                            node->attributes);
  });
}

}  // namespace salicon
