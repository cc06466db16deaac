#include "ir/graph/rewrite.h"
#include "passes/canonical/passes.h"
#include "passes/selection/selection.h"

namespace salicon {

Graph inlineComposites(const Graph& graph, const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* composite = node->as<Composite>();
    if (!composite) return nullptr;
    if (!node->foldable && !hooks.candidates({groupOfOne(node)}).empty()) return nullptr;
    return inlineGraph(b.graph(), *composite->body, operands, &node->attributes).front();
  });
}

}  // namespace salicon
