#include <algorithm>

#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "passes/loops/iterations.h"
#include "passes/loops/passes.h"

namespace salicon {
namespace {

/// With this many rows, an iteration's own matmul is no longer bound by reading its weights.
constexpr int64_t kEnoughRows = 24;
/// What is hoisted is kept for all iterations. It may take this much, or as much as the weights.
constexpr int64_t kAffordableBytes = 16 << 20;

/// Whether it stacks its carried values for a backward pass, which needs all iterations' operands
/// anyway.
bool recordsState(const Loop& loop) {
  return std::ranges::any_of(loop.body->outputs(), [](const Output& output) {
    return !output.replaces && output.value->as<Input>();
  });
}

bool gainsFromHoisting(Value node, const Loop& loop, const ValueMap<Varies>& varies) {
  if (!node->as<Contract>() || varies[node->operands[1]] != Varies::Never) return false;
  const Contraction parts(node);
  return recordsState(loop) || parts.count(parts.m).bounds().max < kEnoughRows;
}

bool isAffordable(Value matmul, const Loop& loop) {
  const Value lhs = matmul->operands[0];
  const int64_t capacity = recordsState(loop)
                               ? bytesForAnIteration(loop)
                               : std::max(kAffordableBytes, maxBytes(matmul->operands[1]->type)) /
                                     std::max<int64_t>(loop.tripCount.bounds().max, 1);
  return maxBytes(matmul->type) <= capacity && maxBytes(lhs->type) <= capacity;
}

/// `concat(x, h) * W` is `x * W1 + h * W2`, of which the first may be hoisted.
Graph splitMatmuls(const Loop& loop) {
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

}  // namespace

/// Takes out of a Loop the matmuls with weights, or the parts of them, that depend on no carried
/// value. Each is done for all iterations at once, so that its weights are read once.
Graph hoistFromLoops(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!node->as<Loop>() || node->as<Loop>()->trade || !isCounted(*node->as<Loop>()))
      return nullptr;
    Loop loop = *node->as<Loop>();
    loop.body = std::make_shared<Graph>(splitMatmuls(loop));
    return hoist(b, node, loop, operands, [&](Value each, const ValueMap<Varies>& varies) {
      return varies[each] == Varies::ByIndex && gainsFromHoisting(each, loop, varies) &&
             isAffordable(each, loop);
    });
  });
}

}  // namespace salicon
