#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {

Graph inlineComposites(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* composite = node->as<Composite>();
    return composite ? inlineBody(b, *composite->body, operands, node->origin) : nullptr;
  });
}

}  // namespace salicon
