#include "ir/graph/coded_types.h"
#include "ir/graph/parameters.h"
#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"

namespace salicon {

/// Replaces each constant of a sub-byte type by packed bytes, and the nodes that unpack them.
Graph packSubByteWeights(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>&) -> Value {
    const auto* constant = node->as<Constant>();
    if (!constant || !isSubByte(node->dtype()) || constant->tensor.size() <= 1) return nullptr;
    const Constant bytes = constantFor(pack(b, b.copy(node, {})), pack(constant->tensor));
    return unpack(b, b.constant(bytes), node->type);
  });
}

// Not a rewrite, which keeps the types of inputs and outputs.
Graph packSubBytePorts(const Graph& graph) {
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    b.setAttributes(node->attributes);
    const auto* input = node->as<Input>();
    if (input && isSubByte(node->dtype()) &&
        !graph.replacementOf(static_cast<int>(result.inputs().size()))) {
      const Value bytes = result.append(Input{.name = input->name, .unpacked = node->type}, {},
                                        {DType::U8, {packedBytes(node->type)}}, node->attributes);
      twins[node] = unpack(b, bytes, node->type);
      continue;
    }
    twins[node] = b.copy(node, twinsOf(node->operands, twins));
  }
  copyShapeGuards(graph, result);
  for (const auto& [name, value, replaces] : graph.outputs()) {
    b.setOrigin({"Output", name});
    const bool packs = isSubByte(value->dtype()) && !replaces;
    result.addOutput(name, packs ? pack(b, twins[value]) : twins[value], replaces);
  }
  return result;
}

}  // namespace salicon
