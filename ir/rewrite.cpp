#include "ir/rewrite.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>

#include "ir/error.h"

namespace salicon {
namespace {

std::vector<Value> translate(const std::vector<Value>& values, const ValueMap<Value>& to) {
  std::vector<Value> translated;
  translated.reserve(values.size());
  for (Value value : values) translated.push_back(to[value]);
  return translated;
}

void copyInterface(const Graph& from, const ValueMap<Value>& translation, Graph& to) {
  for (const Output& output : from.outputs()) to.addOutput(output.name, translation[output.value]);
  for (const Requirement& requirement : from.requirements()) to.addRequirement(requirement);
}

/// Equal nodes have equal keys, and few others share one.
std::vector<size_t> keyOf(Value node, const std::vector<Value>& operands) {
  std::vector<size_t> key{node->op.index()};
  for (Value operand : operands) key.push_back(operand->id);
  if (const auto* constant = node->as<Constant>()) {
    const Tensor& tensor = constant->tensor;
    const size_t sampled = std::min<int64_t>(tensor.bytes(), 64);
    key.push_back(
        std::hash<std::string_view>{}({reinterpret_cast<const char*>(tensor.data()), sampled}));
  }
  return key;
}

Graph withoutRedundantNodes(const Graph& graph) {
  ValueMap<bool> needed(graph);
  for (const Output& output : graph.outputs()) needed[output.value] = true;
  for (Value input : graph.inputs()) needed[input] = true;
  for (Value node : graph.nodes() | std::views::reverse) {
    if (!needed[node]) continue;
    for (Value operand : node->operands) needed[operand] = true;
  }

  Graph result;
  ValueMap<Value> translation(graph);
  std::map<std::vector<size_t>, std::vector<Value>> seen;
  for (Value node : graph.nodes()) {
    if (!needed[node]) continue;
    std::vector<Value> operands = translate(node->operands, translation);
    std::vector<Value>& alike = seen[keyOf(node, operands)];
    auto twin = std::ranges::find_if(
        alike, [&](Value other) { return other->type == node->type && other->op == node->op; });
    if (twin == alike.end()) {
      twin = alike.insert(twin, Builder(result).copy(node, std::move(operands)));
    }
    translation[node] = *twin;
  }
  copyInterface(graph, translation, result);
  return result;
}

}  // namespace

Graph rewrite(const Graph& graph, const RewriteRule& rule) {
  Graph result;
  Builder b(result);
  ValueMap<Value> translation(graph);
  for (Value node : graph.nodes()) {
    std::vector<Value> operands = translate(node->operands, translation);
    b.setOrigin(node->origin);
    const Value replacement = rule(b, node, operands);
    expect(!replacement || replacement->type == node->type, "a rewrite changed a node's type");
    translation[node] = replacement ? replacement : b.copy(node, std::move(operands));
  }
  copyInterface(graph, translation, result);
  return withoutRedundantNodes(result);
}

Value inlineBody(Builder& b, const Graph& body, const std::vector<Value>& operands,
                 const Origin& origin) {
  ValueMap<Value> translation(body);
  for (size_t i = 0; i < operands.size(); ++i) translation[body.inputs()[i]] = operands[i];
  for (Value node : body.nodes()) {
    if (node->as<Input>()) continue;
    translation[node] =
        b.graph().append(node->op, translate(node->operands, translation), node->type, origin);
  }
  return translation[body.outputs()[0].value];
}

}  // namespace salicon
