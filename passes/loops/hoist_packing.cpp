#include "ir/graph/rewrite.h"
#include "passes/loops/iterations.h"
#include "passes/loops/passes.h"

namespace salicon {
namespace {

bool isInvariantPacking(Value value, const ValueMap<Varies>& varies) {
  return varies[value] == Varies::Never && value->as<Materialize>() && !isKeptConstant(value);
}

}  // namespace

/// Packs before a Loop the operands that are not constant, but are the same in all its iterations.
Graph hoistPacking(const Graph& graph) {
  bool isChanged = false;
  Graph result =
      rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
        const auto* loop = node->as<Loop>();
        if (!loop || loop->trade || loop->index.isConstant()) return nullptr;
        const Value hoisted = hoist(b, node, *loop, operands, isInvariantPacking);
        isChanged |= hoisted != nullptr;
        return hoisted;
      });
  return isChanged ? pruneControlFlow(result) : std::move(result);
}

}  // namespace salicon
