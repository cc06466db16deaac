#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {

Graph selectSchedules(const Graph& graph, const Advisor& advisor) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (node->foldable) return nullptr;
    Op op = node->op;
    if (auto* contract = std::get_if<Contract>(&op)) {
      contract->choice = advisor.choose(node);
    } else if (node->asComposite<Attention>()) {
      std::get<Attention>(std::get<Composite>(op).kind).choice = advisor.chooseAttention(node);
    } else {
      return nullptr;
    }
    return b.graph().append(std::move(op), operands, node->type, node->origin);
  });
}

}  // namespace salicon
