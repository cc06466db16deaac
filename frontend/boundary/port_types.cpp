#include "frontend/boundary/port_types.h"

#include "frontend/boundary/glob.h"
#include "ir/graph/builder.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

struct PortTypes {
  std::vector<DType> inputs;
  std::vector<DType> outputs;
};

PortTypes typesOf(const Graph& graph) {
  PortTypes types;
  for (Value input : graph.inputs()) types.inputs.push_back(input->dtype());
  for (const Output& output : graph.outputs()) types.outputs.push_back(output.value->dtype());
  return types;
}

/// One `--io-type`, and what it has met.
struct Rule {
  void apply(const Graph& graph, bool changesState, PortTypes& types) {
    for (int i = 0; Value input : graph.inputs()) {
      const bool isFixed = isVariable(input) || (!changesState && graph.replacementOf(i));
      if (!isFixed) consider(input->as<Input>()->name, types.inputs[i]);
      ++i;
    }
    for (size_t i = 0; const Output& output : graph.outputs()) {
      DType& type = types.outputs[i++];
      if (output.replaces && (!changesState || isVariable(graph.inputs()[*output.replaces])))
        continue;
      const bool isNamed = consider(output.name, type);
      if (!output.replaces) continue;
      DType& replaced = types.inputs[*output.replaces];
      type = replaced = isNamed ? type : replaced;
    }
  }

  bool consider(const std::string& name, DType& type) {
    if (!isFloat(type)) return false;
    candidates += fmt::format("{}'{}'", candidates.empty() ? "" : ", ", name);
    if (!matchGlob(pattern, name)) return false;
    type = dtype;
    return hasMatched = true;
  }

  std::string pattern;
  DType dtype;
  std::string candidates;
  bool hasMatched = false;
};

// Not a rewrite, which keeps the types of inputs and outputs.
Graph withTypes(const Graph& graph, const PortTypes& types) {
  // State that is appended to is joined in its own type, so that it still grows in place.
  ValueMap<std::optional<DType>> joinedAs(graph);
  for (size_t i = 0; const Output& output : graph.outputs()) {
    const DType dtype = types.outputs[i++];
    if (output.replaces && output.value->as<Concat>()) joinedAs[output.value] = dtype;
  }

  Graph result;
  Builder b(result);
  const auto convert = [&](Value value, DType dtype) {
    const bool wasThat =
        value->isMap(Opcode::Cast) && value->operands[0]->dtype() == dtype && widens(value);
    return wasThat ? value->operands[0] : b.cast(value, dtype);
  };
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    b.setAttributes(node->attributes);
    std::vector<Value> operands = twinsOf(node->operands, twins);
    TensorType type = node->type;
    if (node->as<Input>()) type.dtype = types.inputs[result.inputs().size()];
    if (joinedAs[node]) {
      type.dtype = *joinedAs[node];
      for (Value& piece : operands) piece = convert(piece, type.dtype);
    }
    twins[node] =
        b.cast(result.append(node->op, std::move(operands), type, node->attributes), node->dtype());
  }
  copyShapeGuards(graph, result);
  for (size_t i = 0; const auto& [name, value, replaces] : graph.outputs()) {
    b.setOrigin({"Output", name});
    result.addOutput(name, convert(twins[value], types.outputs[i++]), replaces);
  }
  return result;
}

}  // namespace

void retypePorts(const std::vector<Graph*>& graphs, const ImportOptions& options) {
  if (options.portTypes.empty()) return;
  const bool changesState = graphs.size() == 1;
  std::vector<PortTypes> types;
  types.reserve(graphs.size());
  for (const Graph* graph : graphs) types.push_back(typesOf(*graph));
  for (const auto& [pattern, dtype] : options.portTypes) {
    Rule rule{pattern, dtype};
    for (size_t i = 0; i < graphs.size(); ++i) rule.apply(*graphs[i], changesState, types[i]);
    if (rule.hasMatched) continue;
    Error error(ErrorCode::OptionMismatch,
                "--io-type '{}' matches no floating-point input or output\n  the model has {}",
                pattern, rule.candidates.empty() ? "none" : rule.candidates);
    if (changesState) throw std::move(error);
    throw std::move(error).withOption({"cache", "fp16"}, "for the state");
  }
  for (size_t i = 0; i < graphs.size(); ++i) *graphs[i] = withTypes(*graphs[i], types[i]);
}

}  // namespace salicon::frontend
