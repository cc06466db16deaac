#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"

namespace salicon {
namespace {

/// Whether each value is elementwise work on frozen weights and on constants.
ValueMap<bool> findWorkOnFrozen(const Graph& graph) {
  ValueMap<bool> found(graph);
  const auto isFound = [&](Value in) -> bool { return found[in]; };
  ValueMap<bool> isConstant(graph);
  for (Value node : graph.nodes()) {
    const bool isElementwise = node->as<Map>() || node->as<View>();
    isConstant[node] = node->foldable || isKeptConstant(node) ||
                       (isElementwise && std::ranges::all_of(node->operands, [&](Value in) -> bool {
                          return isConstant[in];
                        }));
    found[node] =
        (node->as<Materialize>() && node->as<Materialize>()->isFrozen) ||
        (isElementwise && isConstant[node] && std::ranges::any_of(node->operands, isFound));
  }
  return found;
}

/// The same value by nodes of its own. Reshapes that change nothing keep rewrites from merging
/// them.
Value repeated(Builder& b, Value value, int copy) {
  if (value->foldable) return value;
  if (isKeptConstant(value)) {
    for (int i = 0; i < copy; ++i)
      value =
          b.graph().append(View{Reshape{value->shape()}}, {value}, value->type, value->attributes);
    return value;
  }
  std::vector<Value> operands = value->operands;
  for (Value& operand : operands) operand = repeated(b, operand, copy);
  return b.copy(value, std::move(operands));
}

}  // namespace

/// Has each matmul dequantise frozen weights for itself. Otherwise all of them would be alive in
/// full, from the forward pass to the backward.
Graph repeatDequantising(const Graph& graph) {
  const ValueMap<bool> isWorkOnFrozen = findWorkOnFrozen(graph);
  ValueMap<int> readers(graph);
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const Value source = node->as<Contract>() ? Viewed(node->operands[1]).source : nullptr;
    if (!source || !source->as<Map>() || !isWorkOnFrozen[source]) return nullptr;
    return b.copy(node, {operands[0], repeated(b, operands[1], readers[source]++)});
  });
}

}  // namespace salicon
