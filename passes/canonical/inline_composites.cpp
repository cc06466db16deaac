#include "ir/graph/rewrite.h"
#include "passes/canonical/passes.h"
#include "passes/selection/selection.h"

namespace salicon {

Graph inlineComposites(const Graph& graph, const TargetHooks& hooks) {
  bool exposesComposites = false;
  Graph inlined = rewrite(graph, [&](Builder& b, Value node, const auto& operands) -> Value {
    const auto* composite = node->as<Composite>();
    if (!composite) return nullptr;
    if (!node->foldable && !hooks.candidates({groupOfOne(node)}).empty()) return nullptr;
    for (Value inner : composite->body->nodes())
      exposesComposites |= inner->as<Composite>() != nullptr;
    return inlineGraph(b.graph(), *composite->body, operands, &node->attributes).front();
  });
  return exposesComposites ? inlineComposites(inlined, hooks) : std::move(inlined);
}

}  // namespace salicon
