#include <algorithm>

#include "ir/graph/builder.h"
#include "ir/graph/rewrite.h"
#include "passes/bufferize/passes.h"

namespace salicon {
namespace {

/// Whether the value is in an input's or a weight's buffer, which must not be overwritten.
bool isGiven(Value value) { return value->as<Input>() || value->as<Constant>(); }

/// Whether the output is made where the input is that it replaces, with no copy.
bool keepsInput(const Graph& graph, const Output& output) {
  const Value input = graph.inputs()[*output.replaces];
  if (const auto* result = output.value->as<Result>()) {
    const Value control = output.value->operands[0];
    const If* branch = control->as<If>();
    const auto replaced = branch ? branch->ifTrue->outputs()[result->index].replaces : std::nullopt;
    return replaced && control->operands[*replaced] == input;
  }
  return output.value == input ||
         (output.value->as<Concat>() && output.value->operands[0] == input);
}

}  // namespace

/// Adds the copies that let buffers be assigned without conflict. Afterwards each output, and each
/// operand that its user overwrites, is a computed value that serves no other such purpose. An
/// output that replaces an input is that input, appends to it, is left to an If's bodies, or is a
/// Materialize node at the end.
///
/// Not a rewrite, which would merge the copies again.
Graph separateStorage(const Graph& graph) {
  const Uses uses(graph);
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    b.setAttributes(node->attributes);
    std::vector<Value> operands;
    for (int i = 0; Value operand : node->operands) {
      const bool needsCopy =
          overwritingResult(node, i++) && (isGiven(operand) || !uses.hasOneUser(operand) ||
                                           std::ranges::count(node->operands, operand) > 1);
      operands.push_back(needsCopy ? b.materialize(twins[operand]) : twins[operand]);
    }
    twins[node] = b.copy(node, std::move(operands));
  }
  copyShapeGuards(graph, result);

  ValueMap<bool> taken(graph);
  std::vector<Output> outputs = graph.outputs();
  std::vector<Output*> staged;
  // State first, so that it is the other use of an appended value that takes the copy.
  for (const bool replacing : {true, false}) {
    for (Output& output : outputs) {
      if (output.replaces.has_value() != replacing) continue;
      const Value value = output.value;
      const bool inPlace = replacing && !taken[value] && keepsInput(graph, output);
      if (!output.name.empty()) b.setOrigin({"Output", output.name});
      const bool needsCopy = !inPlace && (taken[value] || isGiven(value));
      output.value = needsCopy ? b.materialize(twins[value]) : twins[value];
      taken[value] = true;
      if (replacing && !inPlace) staged.push_back(&output);
    }
  }
  // No input is overwritten until every new value has been computed from the old ones.
  for (Output* output : staged) {
    b.setAttributes(output->value->attributes);
    output->value = b.materialize(output->value);
  }
  for (const auto& [name, value, replaces] : outputs) result.addOutput(name, value, replaces);
  return result;
}

}  // namespace salicon
