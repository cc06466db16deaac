#include "ir/graph/rewrite.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>

#include "ir/support/error.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

/// The same nodes and outputs, one for one, after `edit` has seen a copy of each node.
Graph edited(const Graph& graph, const std::function<void(Value original, Node& copy)>& edit) {
  Graph result;
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    Node copy = *node;
    edit(node, copy);
    twins[node] = result.append(std::move(copy.op), twinsOf(node->operands, twins),
                                std::move(copy.type), std::move(copy.attributes));
  }
  copyOutputs(graph, twins, result);
  return result;
}

void forEachExpression(Op& op, const std::function<void(Expr&)>& visit) {
  const auto visitAll = [&](std::vector<Expr>& exprs) { std::ranges::for_each(exprs, visit); };
  const auto visitStep = Overloaded{
      [&](Reshape& step) { visitAll(step.shape); }, [&](Broadcast& step) { visitAll(step.shape); },
      [&](Slice& step) { visit(step.start), visit(step.count); },
      [&](Pad& step) { visitAll(step.before), visitAll(step.after); }, [](auto&) {}};
  const auto visitKind =
      Overloaded{[&](Convolution& conv) { visitAll(conv.padBefore), visitAll(conv.padAfter); },
                 [&](Sort& sort) {
                   if (sort.count) visit(*sort.count);
                 },
                 [&](NonZero& nonZero) { visit(nonZero.count); },
                 [&](NonMaxSuppression& nms) { visit(nms.most); }, [](auto&) {}};
  std::visit(Overloaded{[&](Iota& iota) { visit(iota.start), visit(iota.step); },
                        [&](View& view) { std::visit(visitStep, view.step); },
                        [&](If& branch) { visit(branch.condition); },
                        [&](Loop& loop) { visit(loop.tripCount); },
                        [&](Custom& custom) {
                          for (TensorType& output : custom.outputs) visitAll(output.shape);
                          visitAll(custom.tasks), visit(custom.workspaceBytes);
                        },
                        [&](Composite& composite) { std::visit(visitKind, composite.kind); },
                        [](auto&) {}},
             op);
}

/// Equal nodes have equal keys, and few others share one.
std::vector<size_t> keyOf(Value node, const std::vector<Value>& operands) {
  std::vector<size_t> key{node->op.index()};
  for (Value operand : operands) key.push_back(operand->id);
  if (const auto* constant = node->as<Constant>()) {
    const Tensor& tensor = constant->tensor;
    const size_t sampled = std::min<int64_t>(tensor.bytes(), Constant::kMostBytesCompared);
    key.push_back(
        std::hash<std::string_view>{}({reinterpret_cast<const char*>(tensor.data()), sampled}));
  }
  return key;
}

}  // namespace

std::vector<Value> twinsOf(const std::vector<Value>& values, const ValueMap<Value>& twins) {
  std::vector<Value> result;
  result.reserve(values.size());
  for (Value value : values) result.push_back(twins[value]);
  return result;
}

void copyOutputs(const Graph& from, const ValueMap<Value>& twins, Graph& to) {
  for (const auto& [name, value, replaces] : from.outputs()) {
    to.addOutput(name, twins[value], replaces);
  }
}

void copyShapeGuards(const Graph& from, Graph& to) {
  for (const ShapeGuard& shapeGuard : from.shapeGuards()) to.addShapeGuard(shapeGuard);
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
  ValueMap<Value> twins(graph);
  std::map<std::vector<size_t>, std::vector<Value>> seen;
  for (Value node : graph.nodes()) {
    if (!needed[node]) continue;
    std::vector<Value> operands = twinsOf(node->operands, twins);
    std::vector<Value>& alike = seen[keyOf(node, operands)];
    auto twin = std::ranges::find_if(alike, [&](Value other) {
      return !node->as<Input>() && other->type == node->type && other->op == node->op;
    });
    if (twin == alike.end()) {
      twin = alike.insert(twin, Builder(result).copy(node, std::move(operands)));
    }
    twins[node] = *twin;
  }
  copyOutputs(graph, twins, result);
  const auto isDropped = [&](Expr symbol) {
    return graph.binderOf(symbol) && !result.binderOf(symbol);
  };
  for (const ShapeGuard& shapeGuard : graph.shapeGuards()) {
    if (std::ranges::none_of(shapeGuard.condition.symbols(), isDropped)) {
      result.addShapeGuard(shapeGuard);
    }
  }
  return result;
}

Graph copyOf(const Graph& graph, const std::function<void(Value, Op&, Attributes&)>& edit) {
  Graph result = edited(graph, [&](Value node, Node& copy) {
    if (edit) edit(node, copy.op, copy.attributes);
  });
  copyShapeGuards(graph, result);
  return result;
}

Graph rewrite(const Graph& graph, const RewriteRule& rule) {
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    std::vector<Value> operands = twinsOf(node->operands, twins);
    b.setAttributes(node->attributes);
    const Value replacement = rule(b, node, operands);
    expect(!replacement || replacement->type == node->type, "a rewrite changed a node's type");
    twins[node] = replacement ? replacement : b.copy(node, std::move(operands));
  }
  copyOutputs(graph, twins, result);
  copyShapeGuards(graph, result);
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
  return pass(copyOf(graph, [&](Value, Op& op, Attributes&) { op = withBodies(op, everywhere); }));
}

std::vector<Value> inlineGraph(Graph& graph, const Graph& body, const std::vector<Value>& operands,
                               const Attributes* attributes) {
  ValueMap<Value> twins(body);
  for (size_t i = 0; i < operands.size(); ++i) twins[body.inputs()[i]] = operands[i];
  for (Value node : body.nodes()) {
    if (node->as<Input>()) continue;
    twins[node] = graph.append(node->op, twinsOf(node->operands, twins), node->type,
                               attributes ? *attributes : node->attributes);
  }
  copyShapeGuards(body, graph);
  std::vector<Value> outputs;
  outputs.reserve(body.outputs().size());
  for (const Output& output : body.outputs()) outputs.push_back(twins[output.value]);
  return outputs;
}

Graph substitute(const Graph& graph, const std::function<Expr(Expr symbol)>& replace) {
  const auto edit = [&](Expr& expr) { expr = substitute(expr, replace); };
  Graph result = edited(graph, [&](Value, Node& copy) {
    Op& op = copy.op;
    op = withBodies(op, [&](const Graph& body) { return substitute(body, replace); });
    if (auto* composite = std::get_if<Composite>(&op)) {
      composite->body = std::make_shared<Graph>(substitute(*composite->body, replace));
    }
    forEachExpression(op, edit);
    // A body that can no longer run may have shapes that fit only where it could.
    if (auto* branch = std::get_if<If>(&op); branch && branch->condition.isConstant()) {
      branch->ifTrue = branch->ifFalse = branch->condition == 0 ? branch->ifFalse : branch->ifTrue;
    }
    std::ranges::for_each(copy.type.shape, edit);
  });
  for (ShapeGuard shapeGuard : graph.shapeGuards()) {
    edit(shapeGuard.condition);
    if (shapeGuard.condition != always()) result.addShapeGuard(std::move(shapeGuard));
  }
  return result;
}

}  // namespace salicon
