// Dead code elimination across bodies. One liveness analysis covers the whole nest, and one rebuild
// follows it, so that the time does not grow with the depth of the nest.
#include <algorithm>
#include <list>
#include <map>

#include "ir/graph/rewrite.h"
#include "passes/loops/passes.h"

namespace salicon {
namespace {

/// Which of a list to keep.
using Kept = std::vector<bool>;

int positionAmongKept(const Kept& kept, int position) {
  return static_cast<int>(std::count(kept.begin(), kept.begin() + position, true));
}

struct Scope;

/// What is live of an If or a Loop.
struct Control {
  Value node;
  Scope* around;
  Kept inputs;
  Kept outputs;
  std::list<Scope> bodies;
};

/// What is live of a graph.
struct Scope {
  const Graph& graph;
  /// Null unless the graph is a body.
  Control* owner;
  ValueMap<bool> isLive{graph};
  std::map<Value, Control> controls;
};

class Liveness {
 public:
  explicit Liveness(const Graph& graph) : root{graph, nullptr} {
    for (const Output& output : graph.outputs()) mark(root, output.value);
    while (!pending_.empty()) {
      const auto [scope, node] = pending_.back();
      pending_.pop_back();
      visit(*scope, node);
    }
  }

  Scope root;

 private:
  void mark(Scope& scope, Value node) {
    if (scope.isLive[node]) return;
    scope.isLive[node] = true;
    pending_.emplace_back(&scope, node);
  }

  void markBinders(Scope& scope, Expr expr) {
    for (Expr symbol : expr.symbols()) {
      Scope* home = &scope;
      while (home->owner && !home->graph.binderOf(symbol)) home = home->owner->around;
      if (const Value binder = home->graph.binderOf(symbol)) mark(*home, binder);
    }
  }

  void markInput(Control& control, int index) {
    if (control.inputs[index]) return;
    control.inputs[index] = true;
    mark(*control.around, control.node->operands[index]);
    const Graph& body = control.bodies.front().graph;
    if (const Output* next = body.replacementOf(index)) {
      markOutput(control, static_cast<int>(next - body.outputs().data()));
    }
  }

  void markOutput(Control& control, int index) {
    if (control.outputs[index]) return;
    control.outputs[index] = true;
    for (Scope& body : control.bodies) {
      const Output& output = body.graph.outputs()[index];
      mark(body, output.value);
      if (output.replaces) markInput(control, *output.replaces);
    }
  }

  Control& enter(Scope& scope, Value node) {
    if (scope.controls.contains(node)) return scope.controls.at(node);
    const std::vector<const Graph*> bodies = bodiesOf(node->op);
    Control& control = scope.controls[node] = {node, &scope, Kept(node->operands.size()),
                                               Kept(bodies[0]->outputs().size())};
    scope.isLive[node] = true;
    for (const Graph* body : bodies) {
      control.bodies.push_back({*body, &control});
      for (const ShapeGuard& each : body->shapeGuards()) markBinders(scope, each.condition);
    }
    const auto* loop = node->as<Loop>();
    markBinders(scope, loop ? loop->tripCount : node->as<If>()->condition);
    if (loop && loop->condition) markInput(control, *loop->condition);
    return control;
  }

  void visit(Scope& scope, Value node) {
    for (Expr symbol : symbolsOf(node)) markBinders(scope, symbol);
    if (const auto* result = node->as<Result>()) {
      markOutput(enter(scope, node->operands[0]), result->index);
    } else if (node->as<Input>() && scope.owner) {
      const std::vector<Value>& inputs = scope.graph.inputs();
      markInput(*scope.owner, static_cast<int>(std::ranges::find(inputs, node) - inputs.begin()));
    } else {
      for (Value operand : node->operands) mark(scope, operand);
    }
  }

  std::vector<std::pair<Scope*, Value>> pending_;
};

Graph livePart(const Scope& scope);

Value appendControl(Graph& graph, const Control& control, const std::vector<Value>& operands) {
  auto body = control.bodies.begin();
  Op op = withBodies(control.node->op, [&](const Graph&) { return livePart(*body++); });
  if (auto* loop = std::get_if<Loop>(&op); loop && loop->condition) {
    loop->condition = positionAmongKept(control.inputs, *loop->condition);
  }
  std::vector<Value> kept;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (control.inputs[i]) kept.push_back(operands[i]);
  }
  return graph.append(std::move(op), std::move(kept), control.node->type, control.node->attributes);
}

Graph livePart(const Scope& scope) {
  const Control* owner = scope.owner;
  Graph result;
  ValueMap<Value> twins(scope.graph);
  for (size_t input = 0; Value node : scope.graph.nodes()) {
    std::vector<Value> operands = twinsOf(node->operands, twins);
    const bool isKept = node->as<Input>() ? !owner || owner->inputs[input++] : scope.isLive[node];
    Op op = node->op;
    if (isKept && node->hasBodies()) {
      twins[node] = appendControl(result, scope.controls.at(node), operands);
      continue;
    }
    if (!isKept && !node->as<BindDim>()) {
      // What reads it is dead too, so anything of its type can stand in for it. A dead BindDim
      // stays for now, to take its shape guards with it.
      op = Iota{};
      operands.clear();
    } else if (auto* taken = std::get_if<Result>(&op)) {
      taken->index = positionAmongKept(scope.controls.at(node->operands[0]).outputs, taken->index);
    }
    twins[node] = result.append(std::move(op), std::move(operands), node->type, node->attributes);
  }
  for (size_t i = 0; auto [name, value, replaces] : scope.graph.outputs()) {
    if (owner && !owner->outputs[i++]) continue;
    if (owner && replaces) replaces = positionAmongKept(owner->inputs, *replaces);
    result.addOutput(std::move(name), twins[value], replaces);
  }
  copyShapeGuards(scope.graph, result);
  return withoutRedundantNodes(result);
}

}  // namespace

Graph pruneControlFlow(const Graph& original) {
  Graph graph = withoutRedundantNodes(original);
  if (std::ranges::none_of(graph.nodes(), &Node::hasBodies)) return graph;
  return livePart(Liveness(graph).root);
}

}  // namespace salicon
