#include "ir/rewrite.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>

#include "ir/error.h"
#include "ir/overloaded.h"

namespace salicon {
namespace {

std::vector<Value> translate(const std::vector<Value>& values, const ValueMap<Value>& to) {
  std::vector<Value> translated;
  translated.reserve(values.size());
  for (Value value : values) translated.push_back(to[value]);
  return translated;
}

void copyOutputs(const Graph& from, const ValueMap<Value>& translation, Graph& to) {
  for (const auto& [name, value, replaces] : from.outputs()) {
    to.addOutput(name, translation[value], replaces);
  }
}

void copyRequirements(const Graph& from, Graph& to) {
  for (const Requirement& requirement : from.requirements()) to.addRequirement(requirement);
}

/// The same nodes, one for one, after `edit` has seen each one's operation and type.
Graph edited(const Graph& graph, const std::function<void(Op&, TensorType&)>& edit) {
  Graph result;
  ValueMap<Value> translation(graph);
  for (Value node : graph.nodes()) {
    Op op = node->op;
    TensorType type = node->type;
    edit(op, type);
    translation[node] = result.append(std::move(op), translate(node->operands, translation),
                                      std::move(type), node->origin);
  }
  copyOutputs(graph, translation, result);
  return result;
}

void forEachExpression(Op& op, const std::function<void(Expr&)>& visit) {
  const auto visitAll = [&](std::vector<Expr>& exprs) { std::ranges::for_each(exprs, visit); };
  const auto visitStep = Overloaded{
      [&](Reshape& step) { visitAll(step.shape); }, [&](Broadcast& step) { visitAll(step.shape); },
      [&](Slice& step) { visit(step.start), visit(step.count); },
      [&](Pad& step) { visitAll(step.before), visitAll(step.after); }, [](auto&) {}};
  std::visit(Overloaded{[&](Iota& iota) { visit(iota.start), visit(iota.step); },
                        [&](View& view) { std::visit(visitStep, view.step); },
                        [&](If& branch) { visit(branch.condition); },
                        [&](Loop& loop) { visit(loop.turns); },
                        [&](Composite& composite) {
                          if (auto* conv = std::get_if<Convolution>(&composite.kind))
                            visitAll(conv->padBefore), visitAll(conv->padAfter);
                        },
                        [](auto&) {}},
             op);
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
    for (Expr symbol : symbolsOf(node)) {
      if (const Value binder = graph.binderOf(symbol)) needed[binder] = true;
    }
  }

  Graph result;
  ValueMap<Value> translation(graph);
  std::map<std::vector<size_t>, std::vector<Value>> seen;
  for (Value node : graph.nodes()) {
    if (!needed[node]) continue;
    std::vector<Value> operands = translate(node->operands, translation);
    std::vector<Value>& alike = seen[keyOf(node, operands)];
    auto twin = std::ranges::find_if(alike, [&](Value other) {
      return !node->as<Input>() && other->type == node->type && other->op == node->op;
    });
    if (twin == alike.end()) {
      twin = alike.insert(twin, Builder(result).copy(node, std::move(operands)));
    }
    translation[node] = *twin;
  }
  copyOutputs(graph, translation, result);
  const auto isDropped = [&](Expr symbol) {
    return graph.binderOf(symbol) && !result.binderOf(symbol);
  };
  for (const Requirement& requirement : graph.requirements()) {
    if (std::ranges::none_of(requirement.condition.symbols(), isDropped)) {
      result.addRequirement(requirement);
    }
  }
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
  copyOutputs(graph, translation, result);
  copyRequirements(graph, result);
  return withoutRedundantNodes(result);
}

Op withBodies(Op op, const Pass& pass) {
  const auto apply = [&](std::shared_ptr<const Graph>& body) {
    body = std::make_shared<Graph>(pass(*body));
  };
  if (auto* loop = std::get_if<Loop>(&op)) apply(loop->body);
  if (auto* branch = std::get_if<If>(&op)) {
    apply(branch->ifTrue);
    apply(branch->ifFalse);
  }
  return op;
}

Graph applyEverywhere(const Graph& graph, const Pass& pass) {
  if (std::ranges::none_of(graph.nodes(), &Node::hasBodies)) {
    return pass(graph);
  }
  const Pass everywhere = [&](const Graph& body) { return applyEverywhere(body, pass); };
  Graph result = edited(graph, [&](Op& op, TensorType&) { op = withBodies(op, everywhere); });
  copyRequirements(graph, result);
  return pass(result);
}

std::vector<Value> inlineGraph(Graph& graph, const Graph& body, const std::vector<Value>& operands,
                               const Origin* origin) {
  ValueMap<Value> translation(body);
  for (size_t i = 0; i < operands.size(); ++i) translation[body.inputs()[i]] = operands[i];
  for (Value node : body.nodes()) {
    if (node->as<Input>()) continue;
    translation[node] = graph.append(node->op, translate(node->operands, translation), node->type,
                                     origin ? *origin : node->origin);
  }
  copyRequirements(body, graph);
  std::vector<Value> outputs;
  outputs.reserve(body.outputs().size());
  for (const Output& output : body.outputs()) outputs.push_back(translation[output.value]);
  return outputs;
}

Graph substitute(const Graph& graph, const std::function<Expr(Expr symbol)>& replace) {
  const auto edit = [&](Expr& expr) { expr = substitute(expr, replace); };
  Graph result = edited(graph, [&](Op& op, TensorType& type) {
    op = withBodies(op, [&](const Graph& body) { return substitute(body, replace); });
    if (auto* composite = std::get_if<Composite>(&op)) {
      composite->body = std::make_shared<Graph>(substitute(*composite->body, replace));
    }
    forEachExpression(op, edit);
    std::ranges::for_each(type.shape, edit);
  });
  for (Requirement requirement : graph.requirements()) {
    edit(requirement.condition);
    if (requirement.condition != always()) result.addRequirement(std::move(requirement));
  }
  return result;
}

}  // namespace salicon
