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

PortTypes chooseTypes(const Graph& graph, const ImportOptions& options) {
  PortTypes types;
  for (Value input : graph.inputs()) types.inputs.push_back(input->dtype());
  for (const Output& output : graph.outputs()) types.outputs.push_back(output.value->dtype());

  for (const auto& [pattern, dtype] : options.portTypes) {
    std::string candidates;
    bool matched = false;
    const auto consider = [&](const std::string& name, DType& type) {
      if (!isFloat(type)) return false;
      candidates += fmt::format("{}'{}'", candidates.empty() ? "" : ", ", name);
      if (!matchGlob(pattern, name)) return false;
      type = dtype;
      return matched = true;
    };
    for (size_t i = 0; Value input : graph.inputs()) {
      DType& type = types.inputs[i++];
      if (!isVariable(input)) consider(input->as<Input>()->name, type);
    }
    for (size_t i = 0; const Output& output : graph.outputs()) {
      DType& type = types.outputs[i++];
      if (output.replaces && isVariable(graph.inputs()[*output.replaces])) continue;
      const bool isNamed = consider(output.name, type);
      if (!output.replaces) continue;
      DType& replaced = types.inputs[*output.replaces];
      type = replaced = isNamed ? type : replaced;
    }
    if (!matched) {
      refuse(ErrorCode::OptionMismatch,
             "--io-type '{}' matches no floating-point input or output\n  the model has {}",
             pattern, candidates.empty() ? "none" : candidates);
    }
  }
  return types;
}

}  // namespace

// Not a rewrite, which keeps the types of inputs and outputs.
Graph retypePorts(const Graph& graph, const ImportOptions& options) {
  const PortTypes types = chooseTypes(graph, options);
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

}  // namespace salicon::frontend
