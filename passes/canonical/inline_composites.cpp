#include "ir/graph/rewrite.h"
#include "passes/passes.h"

namespace salicon {

Graph inlineComposites(const Graph& graph, const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* composite = node->as<Composite>();
    if (!composite || (!node->foldable && hooks.schedules(node))) return nullptr;
    return inlineGraph(b.graph(), *composite->body, operands, &node->origin).front();
  });
}

}  // namespace salicon
