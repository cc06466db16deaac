#include <algorithm>

#include "ir/contraction.h"
#include "ir/rewrite.h"
#include "passes/memory/stretch.h"
#include "passes/passes.h"
#include "passes/turns.h"

namespace salicon {
namespace {

/// With this many rows, a turn's own product is no longer bound by reading its weights.
constexpr int64_t kEnoughRows = 24;
/// What is hoisted is kept for all turns. It may take this much, or as much as the weights.
constexpr int64_t kAffordableBytes = 16 << 20;

/// As a loop does for its backward pass, which wants each product's operand for all turns anyway.
bool recordsState(const Loop& loop) {
  return std::ranges::any_of(loop.body->outputs(), [](const Output& output) {
    return !output.replaces && output.value->as<Input>();
  });
}

bool gainsFromHoisting(Value node, const Loop& loop, const ValueMap<Varies>& varies) {
  if (!node->as<Contract>() || varies[node->operands[1]] != Varies::Never) return false;
  const Contraction parts(node);
  return recordsState(loop) || parts.count(parts.rows).bounds().max < kEnoughRows;
}

bool isAffordable(Value product, const Loop& loop) {
  const Value lhs = product->operands[0];
  const int64_t room = recordsState(loop)
                           ? roomForATurn(loop)
                           : std::max(kAffordableBytes, maxBytes(product->operands[1]->type)) /
                                 std::max<int64_t>(loop.turns.bounds().max, 1);
  return maxBytes(product->type) <= room && maxBytes(lhs->type) <= room;
}

/// `concat(x, h) * W` is `x * W1 + h * W2`, of which the first may be hoisted.
Graph splitProducts(const Loop& loop) {
  const ValueMap<Varies> varies = classify(loop);
  return rewrite(
      *loop.body, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
        if (varies[node] != Varies::Otherwise || !gainsFromHoisting(node, loop, varies))
          return nullptr;
        const Contract& contract = *node->as<Contract>();
        const auto* concat = node->operands[0]->as<Concat>();
        const auto isByIndex = [&](Value piece) { return varies[piece] == Varies::ByIndex; };
        if (!concat || contract.lhs[concat->axis] < node->rank() || isNarrowFloat(node->dtype()) ||
            std::ranges::none_of(node->operands[0]->operands, isByIndex)) {
          return nullptr;
        }
        const auto axis = static_cast<int>(
            std::ranges::find(contract.rhs, contract.lhs[concat->axis]) - contract.rhs.begin());
        Value sum = nullptr;
        Expr start = 0;
        for (Value piece : operands[0]->operands) {
          const Expr extent = piece->shape()[concat->axis];
          const Value part = b.copy(node, {piece, b.slice(operands[1], axis, start, extent)});
          sum = sum ? b.add(sum, part) : part;
          start = start + extent;
        }
        return sum;
      });
}

/// The loop with the chosen values computed before it and handed in. Null if none is chosen.
Value hoist(Builder& b, Value node, const Loop& loop, std::vector<Value> operands,
            const std::function<bool(Value, const ValueMap<Varies>&)>& isChosen) {
  AllTurns outside(b, loop, operands);
  Graph body;
  Builder inner(body);
  ValueMap<Value> twins(*loop.body);
  for (Value input : loop.body->inputs()) twins[input] = inner.copy(input, {});
  for (Value each : loop.body->nodes()) {
    if (each->as<Input>()) continue;
    inner.setOrigin(each->origin);
    if (isChosen(each, outside.varies())) {
      operands.push_back(outside.build(each));
      const Value all = inner.input(std::to_string(operands.size() - 1), operands.back()->type);
      twins[each] = outside.varies()[each] == Varies::Never ? all : rowOf(inner, all, loop.index);
      continue;
    }
    std::vector<Value> sources = each->operands;
    for (Value& source : sources) source = twins[source];
    twins[each] = inner.copy(each, sources);
  }
  if (operands.size() == node->operands.size()) return nullptr;
  for (const auto& [name, value, replaces] : loop.body->outputs()) {
    body.addOutput(name, twins[value], replaces);
  }
  for (const Requirement& requirement : loop.body->requirements()) body.addRequirement(requirement);
  return b.graph().append(
      Loop{loop.index, loop.turns, loop.condition, std::make_shared<Graph>(std::move(body))},
      operands, node->type, node->origin);
}

}  // namespace

Graph hoistFromLoops(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!node->as<Loop>() || !isCounted(*node->as<Loop>())) return nullptr;
    Loop loop = *node->as<Loop>();
    loop.body = std::make_shared<Graph>(splitProducts(loop));
    return hoist(b, node, loop, operands, [&](Value each, const ValueMap<Varies>& varies) {
      return varies[each] == Varies::ByIndex && gainsFromHoisting(each, loop, varies) &&
             isAffordable(each, loop);
    });
  });
}

Graph hoistPacking(const Graph& graph) {
  bool isChanged = false;
  Graph result =
      rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
        const auto* loop = node->as<Loop>();
        if (!loop || takesSlices(*loop)) return nullptr;
        const Value hoisted =
            hoist(b, node, *loop, operands, [](Value each, const ValueMap<Varies>& varies) {
              return varies[each] == Varies::Never && each->as<Stored>() &&
                     !each->operands[0]->foldable;
            });
        isChanged |= hoisted != nullptr;
        return hoisted;
      });
  return isChanged ? pruneControlFlow(result) : std::move(result);
}

}  // namespace salicon
