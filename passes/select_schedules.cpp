#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {

Graph selectSchedules(const Graph& graph, const Advisor& advisor) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!node->as<Contract>() || node->foldable) return nullptr;
    Contract contract = *node->as<Contract>();
    contract.choice = advisor.choose(node);
    return b.graph().append(std::move(contract), operands, node->type, node->origin);
  });
}

}  // namespace salicon
