#include "ir/graph/parameters.h"

#include <algorithm>
#include <functional>

#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

/// The value and all that it reads, in the graph's order, short of those that `isKnown` picks.
std::vector<Value> withAncestors(Value value, const std::function<bool(Value)>& isKnown = nullptr) {
  std::map<int, Value> found;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if ((isKnown && isKnown(node)) || !found.emplace(node->id, node).second) continue;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  std::vector<Value> nodes;
  nodes.reserve(found.size());
  for (const auto& [id, node] : found) nodes.push_back(node);
  return nodes;
}

}  // namespace

Recipe RecipeRecorder::record(Value value) {
  for (Value node : withAncestors(value, [&](Value each) { return twins_.contains(each); })) {
    twins_[node] = twinOf(node);
  }
  return {graph_, twins_.at(value)};
}

Value RecipeRecorder::twinOf(Value node) {
  if (const auto* parameter = node->as<Input>()) return input(parameter->name, node->type);
  const auto* constant = node->as<Constant>();
  if (constant && constant->recipe.result) return record(constant->recipe.result).result;
  if (constant && !constant->parameter.empty())
    return input(constant->scope + constant->parameter, node->type);
  std::vector<Value> operands = node->operands;
  for (Value& operand : operands) operand = twins_.at(operand);
  return Builder(*graph_).copy(node, std::move(operands));
}

Value RecipeRecorder::input(const std::string& name, const TensorType& type) {
  Value& found = inputs_[{name, toString(type)}];
  if (!found) found = Builder(*graph_).input(name, type);
  return found;
}

const Constant& replaceableSourceOf(Value value) {
  while (!value->as<Constant>())
    value = *std::ranges::find_if(value->operands, &Node::isReplaceable);
  return *value->as<Constant>();
}

Constant constantFor(Value value, Tensor elements, RecipeRecorder* recorder) {
  Constant constant{.tensor = std::move(elements),
                    .recipe = recorder ? recorder->record(value) : RecipeRecorder().record(value)};
  if (value->isReplaceable) constant.guards = replaceableSourceOf(value).guards;
  return constant;
}

bool canBeReplaced(const Tensor& initializer) {
  return initializer.dtype() != DType::I64 && initializer.dtype() != DType::Bool &&
         initializer.size() > 0;
}

Graph graphOf(const Recipe& recipe) {
  const Recipe alone = RecipeRecorder().record(recipe.result);
  Graph graph = copyOf(*alone.graph);
  graph.addOutput("", graph.nodes()[alone.result->id]);
  return graph;
}

std::vector<std::string> parametersOf(Value constant) {
  const Constant& op = *constant->as<Constant>();
  if (!op.parameter.empty()) return {op.parameter};
  return op.recipe.result ? parametersOf(op.recipe) : std::vector<std::string>();
}

std::vector<std::string> parametersOf(const Recipe& recipe) {
  std::vector<Value> inputs = withAncestors(recipe.result);
  std::erase_if(inputs, [](Value node) { return !node->as<Input>(); });
  std::ranges::stable_sort(inputs, std::greater{}, [](Value it) { return maxBytes(it->type); });
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (Value input : inputs) names.push_back(input->as<Input>()->name);
  return names;
}

}  // namespace salicon
