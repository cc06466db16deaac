#include "ir/graph/rewrite.h"
#include "passes/passes.h"

namespace salicon {

Graph selectSchedules(const Graph& graph, const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (node->foldable) return nullptr;
    Op op = node->op;
    if (auto* contract = std::get_if<Contract>(&op)) {
      contract->config = hooks.choose(node);
    } else if (node->asComposite<Attention>()) {
      std::get<Attention>(std::get<Composite>(op).kind).config = hooks.chooseAttention(node);
    } else {
      return nullptr;
    }
    return b.graph().append(std::move(op), operands, node->type, node->origin);
  });
}

}  // namespace salicon
