// Gradients through If and Loop.
#include <algorithm>
#include <ranges>

#include "ir/rewrite.h"
#include "passes/gradients/rules.h"
#include "passes/gradients/sweep.h"

namespace salicon::gradients {
namespace {

using Values = Sweep::Values;

/// The inputs of a Loop's body that the seeded outputs depend on, in this turn or an earlier one.
std::vector<bool> reachedInputs(const Graph& body, const Values& seeds) {
  ValueMap<bool> reached(body);
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i]) reached[body.outputs()[i].value] = true;
  }
  for (bool grew = true; grew;) {
    for (Value node : body.nodes() | std::views::reverse) {
      if (!reached[node]) continue;
      for (Value operand : node->operands) reached[operand] = true;
      for (Expr symbol : symbolsOf(node)) {
        if (const Value binder = body.binderOf(symbol)) reached[binder] = true;
      }
    }
    grew = false;
    for (const auto& [name, value, replaces] : body.outputs()) {
      if (replaces && reached[body.inputs()[*replaces]] && !reached[value])
        reached[value] = grew = true;
    }
  }
  std::vector<bool> inputs;
  for (Value input : body.inputs()) inputs.push_back(reached[input]);
  return inputs;
}

Value rowOf(Builder& b, Value stacked, Expr turn) {
  return b.reshape(b.slice(stacked, 0, turn, 1),
                   {stacked->shape().begin() + 1, stacked->shape().end()});
}

/// The position of the output in which keepCarriedValues stacks this input.
int keptOutput(const Graph& body, size_t input) {
  const auto isKept = [&](const Output& output) {
    return !output.replaces && output.value == body.inputs()[input];
  };
  return static_cast<int>(std::ranges::find_if(body.outputs(), isKept) - body.outputs().begin());
}

Graph stackingCarriedValues(const Graph& body) {
  Graph result;
  Values inputs;
  for (Value input : body.inputs())
    inputs.push_back(result.append(input->op, {}, input->type, input->origin));
  const Values outputs = inlineGraph(result, body, inputs);
  for (size_t i = 0; const Output& output : body.outputs()) {
    result.addOutput(output.name, outputs[i++], output.replaces);
  }
  for (const Output& output : body.outputs()) {
    if (output.replaces) result.addOutput("", inputs[*output.replaces]);
  }
  return result;
}

}  // namespace

// Not a rewrite, which would merge variables that start out equal.
Graph keepCarriedValues(const Graph& graph) {
  Graph result;
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    Op op = withBodies(node->op, keepCarriedValues);
    if (node->as<Loop>()) op = withBodies(op, stackingCarriedValues);
    Values operands = node->operands;
    for (Value& operand : operands) operand = twins[operand];
    twins[node] = result.append(std::move(op), std::move(operands), node->type, node->origin);
  }
  for (const Requirement& requirement : graph.requirements()) result.addRequirement(requirement);
  for (const auto& [name, value, replaces] : graph.outputs())
    result.addOutput(name, twins[value], replaces);
  return result;
}

void Sweep::throughIf(Value node, const Values& seeds) {
  const If& op = *node->as<If>();
  const Values used = variablesIn(node);
  std::vector<bool> varying;
  Values targets;
  for (Value operand : node->operands) {
    varying.push_back(varying_.contains(operand) && isFloat(operand->dtype()));
    if (varying.back()) targets.push_back(operand);
  }
  targets.insert(targets.end(), used.begin(), used.end());

  const auto back = [&](const Graph& body) {
    Sweep sweep(b_, variables_, body, node->operands, varying);
    sweep.run(seeds);
    Values results;
    for (size_t i = 0; i < varying.size(); ++i) {
      if (varying[i]) results.push_back(orZeros(sweep.takeInput(i), node->operands[i]->type));
    }
    for (Value variable : used)
      results.push_back(orZeros(sweep.takeVariable(variable), variable->type));
    return results;
  };
  const Values results =
      b_.branch(op.condition, [&] { return back(*op.ifTrue); }, [&] { return back(*op.ifFalse); });
  for (size_t i = 0; i < targets.size(); ++i) add(targets[i], results[i]);
}

// A second loop takes the turns in reverse. It carries the gradients by the carried values, and the
// sums so far of those by what every turn reads.
void Sweep::throughLoop(Value node, const Values& seeds) {
  const Loop& loop = *node->as<Loop>();
  if (loop.condition) refuseGradient(node, "where it can end early");
  const Graph& body = *loop.body;
  const std::vector<bool> reached = reachedInputs(body, seeds);
  const Values used = variablesIn(node);

  std::vector<bool> varying;
  Values history(reached.size());
  Values targets;
  Values initial;
  for (size_t i = 0; i < reached.size(); ++i) {
    const Value operand = node->operands[i];
    const Output* next = body.replacementOf(static_cast<int>(i));
    if (next && reached[i]) {
      const int kept = keptOutput(body, i);
      history[i] = b_.graph().append(Result{kept}, {node}, resultType(node, kept), node->origin);
    }
    const Value last = next ? seeds[next - body.outputs().data()] : nullptr;
    varying.push_back(isFloat(operand->dtype()) && (reached[i] || last) &&
                      (next || varying_.contains(operand)));
    if (!varying.back()) continue;
    targets.push_back(operand);
    initial.push_back(orZeros(last, operand->type));
  }
  for (Value variable : used) {
    targets.push_back(variable);
    initial.push_back(zeros(b_, variable->type));
  }

  const auto turnBack = [&](Expr index, const Values& carried) -> Builder::LoopValues {
    const Expr turn = max(loop.turns - 1 - index, 0);
    Values inputs = node->operands;
    Values outer(seeds.size());
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (seeds[i] && !body.outputs()[i].replaces) outer[i] = rowOf(b_, seeds[i], turn);
    }
    for (size_t i = 0, slot = 0; i < inputs.size(); ++i) {
      const Output* next = body.replacementOf(static_cast<int>(i));
      // The gradients do not depend on a value that was not kept, so zeros can stand for it.
      if (next) inputs[i] = history[i] ? rowOf(b_, history[i], turn) : zeros(b_, inputs[i]->type);
      if (next && varying[i]) outer[next - body.outputs().data()] = carried[slot];
      if (varying[i]) ++slot;
    }
    const Graph thisTurn =
        substitute(body, [&](Expr symbol) { return symbol == loop.index ? turn : symbol; });
    Sweep sweep(b_, variables_, thisTurn, inputs, varying);
    sweep.run(outer);

    Values results;
    const auto accumulate = [&](Value gradient) {
      const Value sum = carried[results.size()];
      return gradient ? b_.add(sum, gradient) : sum;
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!varying[i]) continue;
      const Value gradient = sweep.takeInput(i);
      results.push_back(body.replacementOf(static_cast<int>(i)) ? orZeros(gradient, inputs[i]->type)
                                                                : accumulate(gradient));
    }
    for (Value variable : used) results.push_back(accumulate(sweep.takeVariable(variable)));
    return {results};
  };
  const Values results = b_.loop(loop.turns, initial, turnBack).carried;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (varying_.contains(targets[i]) || i >= targets.size() - used.size())
      add(targets[i], results[i]);
  }
}

}  // namespace salicon::gradients
