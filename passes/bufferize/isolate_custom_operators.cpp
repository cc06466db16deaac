// A plugin's kernel knows no strides and no narrowed types, so each of its tensors needs a buffer
// of its own. What it reads is copied, unless that is known to be so. A copy that follows a kernel
// joins that kernel's epilogue, and then costs nothing.
#include <algorithm>

#include "ir/graph/rewrite.h"
#include "passes/bufferize/passes.h"

namespace salicon {
namespace {

// Not a rewrite, which would merge the copies with others.
Graph isolateWithin(const Graph& graph, bool isBody) {
  const std::vector<Value> given = isBody ? std::vector<Value>() : graph.givenInputs();
  const Pass inBody = [](const Graph& body) { return isolateWithin(body, /*isBody=*/true); };
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  ValueMap<Value> copies(graph);
  for (Value node : graph.nodes()) {
    b.setAttributes(node->attributes);
    std::vector<Value> operands = twinsOf(node->operands, twins);
    for (int i = 0; i < std::ssize(operands); ++i) {
      const Value operand = node->operands[i];
      const bool isDense = operand->as<Constant>() || operand->as<Custom>() ||
                           std::ranges::count(given, operand) > 0;
      if (node->as<Custom>() && !isDense) {
        if (!copies[operand]) copies[operand] = b.materialize(operands[i]);
        operands[i] = copies[operand];
      } else if (operand->as<Custom>() && overwritingResult(node, i)) {
        operands[i] = b.materialize(operands[i]);
      }
    }
    twins[node] =
        result.append(withBodies(node->op, inBody), operands, node->type, node->attributes);
  }
  copyShapeGuards(graph, result);
  for (const auto& [name, value, replaces] : graph.outputs()) {
    b.setAttributes(value->attributes);
    const bool isInAnother = value->as<Custom>() && (isBody || replaces);
    result.addOutput(name, isInAnother ? b.materialize(twins[value]) : twins[value], replaces);
  }
  return result;
}

}  // namespace

Graph isolateCustomOperators(const Graph& graph) { return isolateWithin(graph, /*isBody=*/false); }

}  // namespace salicon
