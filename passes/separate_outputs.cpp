#include "ir/builder.h"
#include "passes/passes.h"

namespace salicon {

// Not a rewrite, which would merge the copies again.
Graph separateOutputs(const Graph& graph) {
  Graph result;
  Builder b(result);
  const auto twinOf = [&](Value node) { return result.nodes()[node->id]; };
  for (Value node : graph.nodes()) {
    std::vector<Value> operands = node->operands;
    for (Value& operand : operands) operand = twinOf(operand);
    b.copy(node, std::move(operands));
  }
  for (const Requirement& requirement : graph.requirements()) result.addRequirement(requirement);

  ValueMap<bool> taken(graph);
  for (const auto& [name, value] : graph.outputs()) {
    const bool needsCopy = taken[value] || value->as<Input>() || value->as<Constant>();
    taken[value] = true;
    b.setOrigin({"Output", name});
    result.addOutput(name, needsCopy ? b.stored(twinOf(value)) : twinOf(value));
  }
  return result;
}

}  // namespace salicon
