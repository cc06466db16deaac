#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {

Graph selectSchedules(const Graph& graph, const std::function<Choice(Value)>& choose) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!node->as<Contract>() || node->foldable) return nullptr;
    Contract contract = *node->as<Contract>();
    contract.choice = choose(node);
    return b.graph().append(std::move(contract), operands, node->type, node->origin);
  });
}

}  // namespace salicon
