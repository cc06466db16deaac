#include "ir/graph/parameters.h"

#include <map>

#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

/// The value and all that it reads, by their positions in the graph.
std::map<int, Value> withAncestors(Value value) {
  std::map<int, Value> found{{value->id, value}};
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    for (Value operand : node->operands) {
      if (found.emplace(operand->id, operand).second) pending.push_back(operand);
    }
  }
  return found;
}

}  // namespace

std::shared_ptr<const Graph> recipeOf(Value value) {
  auto recipe = std::make_shared<Graph>();
  Builder b(*recipe);
  std::map<std::pair<std::string, std::string>, Value> inputs;
  const auto input = [&](const std::string& name, const TensorType& type) {
    Value& found = inputs[{name, toString(type)}];
    return found ? found : found = b.input(name, type);
  };
  std::map<Value, Value> twins;
  for (const auto& [id, node] : withAncestors(value)) {
    const auto* constant = node->as<Constant>();
    std::vector<Value> operands;
    if (constant && constant->recipe) {
      for (Value each : constant->recipe->inputs()) {
        operands.push_back(input(each->as<Input>()->name, each->type));
      }
      twins[node] = inlineGraph(*recipe, *constant->recipe, operands).front();
    } else if (constant && !constant->parameter.empty()) {
      twins[node] = input(constant->parameter, node->type);
    } else {
      for (Value operand : node->operands) operands.push_back(twins.at(operand));
      twins[node] = b.copy(node, std::move(operands));
    }
  }
  recipe->addOutput("", twins.at(value));
  return recipe;
}

std::vector<std::string> parametersOf(Value value) {
  const std::shared_ptr<const Graph> recipe = recipeOf(value);
  std::vector<std::string> names;
  for (Value input : recipe->inputs()) names.push_back(input->as<Input>()->name);
  return names;
}

}  // namespace salicon
