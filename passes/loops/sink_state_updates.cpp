// An If pads its bodies' results to one shape, and state is cut from that. So a cache that a body
// only appends to, or leaves alone, would be copied twice in each run. Here each body replaces the
// state itself.
#include <algorithm>
#include <array>
#include <map>

#include "ir/graph/rewrite.h"
#include "passes/loops/passes.h"

namespace salicon {
namespace {

/// The expression while one body runs. Only a condition on a single bit says anything about it.
Expr inBody(Expr expr, const If& branch, bool holds) {
  const std::vector<Expr>& symbols = branch.condition.symbols();
  if (symbols.size() != 1 || symbols[0].bounds().min != 0 || symbols[0].bounds().max != 1)
    return expr;
  const bool holdsAtOne = substitute(branch.condition, symbols[0], 1) != 0;
  if (holdsAtOne == (substitute(branch.condition, symbols[0], 0) != 0)) return expr;
  return substitute(expr, symbols[0], holdsAtOne == holds ? 1 : 0);
}

const Graph& bodyOf(const If& branch, bool holds) {
  return holds ? *branch.ifTrue : *branch.ifFalse;
}

Value withoutPadding(Value value) {
  const auto* pad = value->asView<Pad>();
  const bool isAtOrigin = pad && std::ranges::all_of(pad->before, [](Expr it) { return it == 0; });
  return isAtOrigin ? value->operands[0] : value;
}

/// The guards on its outputs' padding do not count, which hold by construction.
bool mayFail(const Graph& body) {
  std::vector<Expr> known;
  for (const Output& output : body.outputs()) {
    const auto* pad = output.value->asView<Pad>();
    for (Expr amount : pad ? pad->after : Shape()) known.push_back(lessEqual(0, amount));
  }
  return std::ranges::any_of(body.shapeGuards(), [&](const ShapeGuard& guard) {
    return std::ranges::count(known, guard.condition) == 0;
  });
}

/// Goes back through the Slices that keep the first elements.
Value uncut(Value value) {
  const auto* slice = value->asView<Slice>();
  return slice && slice->start == 0 && slice->step == 1 ? uncut(value->operands[0]) : value;
}

/// The If that a value is cut from a result of, or null.
Value ifBehind(Value value) {
  value = uncut(value);
  return value->as<Result>() && value->operands[0]->as<If>() ? value->operands[0] : nullptr;
}

/// Where the new value of state comes from while one body of an If runs.
struct Source {
  /// The body's output, or none for the old value.
  std::optional<int> output;
  Shape shape;
};

/// Follows it through later Ifs that this body decides, and that only choose among their operands.
std::optional<Source> sourceOf(Value value, Value old, Value control, bool holds) {
  const auto known = [&](Expr expr) { return inBody(expr, *control->as<If>(), holds); };
  while (value != old) {
    const Value chooser = ifBehind(value);
    if (!chooser) return std::nullopt;
    const If& choice = *chooser->as<If>();
    const Expr condition = chooser == control ? Expr(holds ? 1 : 0) : known(choice.condition);
    if (!condition.isConstant()) return std::nullopt;
    const int output = uncut(value)->as<Result>()->index;
    const auto given = [&](bool by) {
      return withoutPadding(bodyOf(choice, by).outputs()[output].value);
    };
    const Value chosen = given(condition != 0);
    // The cuts must take away the padding, and no more.
    for (int axis = 0; axis < value->rank(); ++axis) {
      const Expr extent = value->shape()[axis];
      const Expr either =
          eitherExtent(choice.condition, given(true)->shape()[axis], given(false)->shape()[axis]);
      if (extent != either && known(extent) != known(chosen->shape()[axis])) return std::nullopt;
    }
    const Graph& body = bodyOf(choice, condition != 0);
    if (chooser == control) {
      const auto isLocal = [&](Expr extent) { return body.binderOf(extent) != nullptr; };
      if (std::ranges::any_of(chosen->shape(), isLocal)) return std::nullopt;
      return Source{output, chosen->shape()};
    }
    if (!chosen->as<Input>() || mayFail(body)) return std::nullopt;
    value = chooser->operands[std::ranges::find(body.inputs(), chosen) - body.inputs().begin()];
  }
  return Source{std::nullopt, old->shape()};
}

/// An output of the graph that the bodies of `control` can write.
struct Update {
  Value control;
  Value old;
  /// For the body where the condition holds, and for the other.
  std::array<Source, 2> sources;
};

/// With `mayRestate`, the update's extents may be written otherwise than those of `next`.
std::optional<Update> updateBy(Value control, Value next, Value old, bool mayRestate) {
  const If& branch = *control->as<If>();
  const std::array sources{sourceOf(next, old, control, true), sourceOf(next, old, control, false)};
  if (!sources[0] || !sources[1] || old->id > control->id) return std::nullopt;
  for (int axis = 0; axis < next->rank(); ++axis) {
    const Expr extent =
        eitherExtent(branch.condition, sources[0]->shape[axis], sources[1]->shape[axis]);
    // Entries share state only if they give it the same capacity.
    const bool fits = mayRestate && extent.bounds().max <= old->shape()[axis].bounds().max;
    if (extent != next->shape()[axis] && !fits) return std::nullopt;
  }
  return Update{control, old, {*sources[0], *sources[1]}};
}

std::optional<Update> updateOf(Value next, Value old, bool mayRestate) {
  const Value last = ifBehind(next);
  if (!last) return std::nullopt;
  for (Value operand : last->operands) {
    const Value earlier = ifBehind(operand);
    if (auto update = earlier ? updateBy(earlier, next, old, mayRestate) : std::nullopt)
      return update;
  }
  return updateBy(last, next, old, mayRestate);
}

/// By the position of the graph's output.
using Updates = std::map<size_t, Update>;

/// Appends the If with each operand once, and with one more output for each of its updates.
Value appendUpdating(Graph& graph, Value control, const std::vector<const Update*>& updates,
                     const ValueMap<Value>& twins) {
  std::vector<Value> operands;
  const auto positionOf = [&](Value operand) {
    if (std::ranges::count(operands, operand) == 0) operands.push_back(operand);
    return static_cast<int>(std::ranges::find(operands, operand) - operands.begin());
  };
  for (Value operand : control->operands) positionOf(operand);
  for (const Update* update : updates) positionOf(update->old);

  const If& branch = *control->as<If>();
  const auto updating = [&](bool holds) {
    Graph body;
    for (Value operand : operands) {
      body.append(Input{std::to_string(body.inputs().size())}, {}, operand->type,
                  operand->attributes);
    }
    std::vector<Value> inputs = control->operands;
    for (Value& input : inputs) input = body.inputs()[positionOf(input)];
    const std::vector<Value> outputs = inlineGraph(body, bodyOf(branch, holds), inputs);
    for (Value output : outputs) body.addOutput("", output);
    for (const Update* update : updates) {
      const std::optional<int> output = update->sources[holds ? 0 : 1].output;
      const int old = positionOf(update->old);
      body.addOutput("", output ? withoutPadding(outputs[*output]) : body.inputs()[old], old);
    }
    return std::make_shared<Graph>(std::move(body));
  };
  return graph.append(If{branch.condition, updating(true), updating(false)},
                      twinsOf(operands, twins), control->type, control->attributes);
}

Graph withUpdates(const Graph& graph, const Updates& updates) {
  std::map<Value, std::vector<const Update*>> updatesBy;
  for (const auto& [output, update] : updates) updatesBy[update.control].push_back(&update);
  Graph result;
  ValueMap<Value> twins(graph);
  std::map<const Update*, Value> nextOf;
  for (Value node : graph.nodes()) {
    if (!updatesBy.contains(node)) {
      twins[node] =
          result.append(node->op, twinsOf(node->operands, twins), node->type, node->attributes);
      continue;
    }
    const Value control = twins[node] = appendUpdating(result, node, updatesBy[node], twins);
    auto index = static_cast<int>(node->as<If>()->ifTrue->outputs().size());
    for (const Update* update : updatesBy[node]) {
      nextOf[update] =
          result.append(Result{index}, {control}, resultType(control, index), node->attributes);
      ++index;
    }
  }
  for (size_t i = 0; const auto& [name, value, replaces] : graph.outputs()) {
    const auto found = updates.find(i++);
    result.addOutput(name, found == updates.end() ? twins[value] : nextOf[&found->second],
                     replaces);
  }
  copyShapeGuards(graph, result);
  return result;
}

Graph sinkIntoIfs(const Graph& graph, bool isBody) {
  Updates updates;
  for (size_t i = 0; const auto& [name, next, replaces] : graph.outputs()) {
    if (auto update = replaces ? updateOf(next, graph.inputs()[*replaces], !isBody) : std::nullopt)
      updates.emplace(i, std::move(*update));
    ++i;
  }
  // What else reads the old value may run after the If. That shows once the copies are gone.
  while (!updates.empty()) {
    Graph sunk = pruneControlFlow(withUpdates(graph, updates));
    const Uses uses(sunk);
    const auto isReadElsewhere = [&](const Updates::value_type& it) {
      return !uses.hasOneUser(sunk.inputs()[*graph.outputs()[it.first].replaces]);
    };
    if (std::erase_if(updates, isReadElsewhere) == 0) return sunk;
  }
  return copyOf(graph);
}

/// Outermost first, since the updates that an If has taken may sink further.
Graph sinkEverywhere(const Graph& graph, bool isBody) {
  return copyOf(sinkIntoIfs(graph, isBody), [](Value, Op& op, Attributes&) {
    op = withBodies(op, [](const Graph& body) { return sinkEverywhere(body, /*isBody=*/true); });
  });
}

}  // namespace

Graph sinkStateUpdates(const Graph& graph) { return sinkEverywhere(graph, /*isBody=*/false); }

}  // namespace salicon
