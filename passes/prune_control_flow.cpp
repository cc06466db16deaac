#include <algorithm>
#include <map>

#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {
namespace {

/// Which of a list to keep.
using Kept = std::vector<bool>;

int positionAmongKept(const Kept& kept, int position) {
  return static_cast<int>(std::count(kept.begin(), kept.begin() + position, true));
}

/// The body with only some inputs and outputs, and what those outputs need.
Graph cut(const Graph& body, const Kept& inputs, const Kept& outputs) {
  Graph result;
  std::vector<Value> operands;
  for (size_t i = 0; Value input : body.inputs()) {
    // What reads an input that goes is dead, so anything of its type can stand in for it.
    const Op op = inputs[i++] ? input->op : Op(Iota{});
    operands.push_back(result.append(op, {}, input->type, input->origin));
  }
  const std::vector<Value> values = inlineGraph(result, body, operands);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!outputs[i]) continue;
    const std::optional<int> replaces = body.outputs()[i].replaces;
    result.addOutput("", values[i],
                     replaces ? std::optional(positionAmongKept(inputs, *replaces)) : std::nullopt);
  }
  return pruneControlFlow(result);
}

struct Interface {
  Kept inputs;
  Kept outputs;
};

/// Grows the outputs that are read until they need no carried value that is not among them.
Interface neededPart(Value control, Kept outputs) {
  const Kept all(control->operands.size(), true);
  Interface needed{Kept(all.size()), std::move(outputs)};
  const auto* loop = control->as<Loop>();
  if (loop && loop->condition) needed.inputs[*loop->condition] = true;
  for (Kept before; before != needed.outputs;) {
    before = needed.outputs;
    for (const Graph* body : bodiesOf(control->op)) {
      const Graph part = cut(*body, all, needed.outputs);
      const Uses uses(part);
      for (size_t i = 0; Value input : part.inputs()) {
        if (uses.isOutput(input) || !uses.users(input).empty()) needed.inputs[i] = true;
        ++i;
      }
      for (size_t i = 0; i < before.size(); ++i) {
        const std::optional<int> input = body->outputs()[i].replaces;
        if (!input || !(needed.inputs[*input] || needed.outputs[i])) continue;
        needed.inputs[*input] = needed.outputs[i] = true;
      }
    }
  }
  return needed;
}

}  // namespace

Graph pruneControlFlow(const Graph& original) {
  Graph graph = withoutRedundantNodes(original);
  // Dropping a capture can leave a result of an earlier loop unread.
  for (bool again = std::ranges::any_of(graph.nodes(), &Node::hasBodies); again;) {
    const Uses uses(graph);
    std::map<Value, Kept> keptOutputs;
    const size_t size = graph.nodes().size();
    graph =
        rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
          if (const auto* result = node->as<Result>()) {
            const int index = positionAmongKept(keptOutputs.at(node->operands[0]), result->index);
            return b.graph().append(Result{index}, operands, node->type, node->origin);
          }
          if (!node->hasBodies()) return nullptr;
          Kept read(bodiesOf(node->op)[0]->outputs().size());
          for (Value user : uses.users(node)) read[user->as<Result>()->index] = true;
          const Interface needed = neededPart(node, read);
          keptOutputs[node] = needed.outputs;
          Op op = withBodies(node->op, [&](const Graph& body) {
            return cut(body, needed.inputs, needed.outputs);
          });
          if (auto* loop = std::get_if<Loop>(&op); loop && loop->condition) {
            loop->condition = positionAmongKept(needed.inputs, *loop->condition);
          }
          std::vector<Value> kept;
          for (size_t i = 0; i < operands.size(); ++i) {
            if (needed.inputs[i]) kept.push_back(operands[i]);
          }
          return b.graph().append(std::move(op), std::move(kept), node->type, node->origin);
        });
    again = graph.nodes().size() < size;
  }
  return graph;
}

}  // namespace salicon
