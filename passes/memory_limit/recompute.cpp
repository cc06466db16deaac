#include "passes/memory_limit/recompute.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "passes/fusion/passes.h"

namespace salicon {
namespace {

constexpr int kMostKernelsRepeated = 8;

/// The last node that reads each value, through any views. For an output it is past all nodes.
ValueMap<int> findLastReaders(const Graph& graph) {
  ValueMap<int> last(graph, -1);
  for (const Output& output : graph.outputs()) last[output.value] = std::ssize(graph.nodes());
  for (Value node : graph.nodes() | std::views::reverse) {
    for (Value operand : node->operands) {
      last[operand] = std::max(last[operand], node->as<View>() ? last[node] : node->id);
    }
  }
  return last;
}

bool canRepeat(Value node) { return !node->as<Input>() && !node->as<Result>(); }

/// The nodes that lead from what is kept to `value`.
std::optional<ValueMap<bool>> findRepeated(const Graph& graph, Value value, Value pause) {
  const ValueMap<int> lastReader = findLastReaders(graph);
  if (!canRepeat(value) || value->id >= pause->id || lastReader[value] <= pause->id) return {};
  ValueMap<bool> isStored(graph);
  for (const Group& group : fuse(graph)) {
    for (Value result : group.results) isStored[result] = true;
  }
  ValueMap<bool> isRepeated(graph);
  isRepeated[value] = true;
  int kernels = 0;
  for (Value node : graph.nodes() | std::views::reverse) {
    if (!isRepeated[node]) continue;
    if (isStored[node] && ++kernels > kMostKernelsRepeated) return std::nullopt;
    for (Value operand : node->operands) {
      const bool isKept =
          isStored[operand] &&
          (lastReader[operand] > pause->id || 2 * maxBytes(operand->type) <= maxBytes(value->type));
      const bool isWeight = operand->foldable || isKeptConstant(operand);
      if (canRepeat(operand) && !isWeight && !isKept) isRepeated[operand] = true;
    }
  }
  return isRepeated;
}

}  // namespace

std::optional<Graph> recompute(const Graph& graph, Value value, Value pause) {
  const std::optional<ValueMap<bool>> isRepeated = findRepeated(graph, value, pause);
  if (!isRepeated) return std::nullopt;

  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  ValueMap<Value> repeats(graph);
  ValueMap<bool> showsValue(graph);
  const std::function<Value(Value)> repeat = [&](Value node) {
    if (repeats[node]) return repeats[node];
    if (!(*isRepeated)[node] && !showsValue[node]) {
      if (node->foldable || isKeptConstant(node)) return twins[node];
      // A reshape that changes nothing keeps later rewrites from merging the two computations.
      return repeats[node] = result.append(View{Reshape{node->shape()}}, {twins[node]}, node->type,
                                           node->attributes);
    }
    std::vector<Value> operands = node->operands;
    for (Value& operand : operands) operand = repeat(operand);
    return repeats[node] = b.copy(node, std::move(operands));
  };
  for (Value node : graph.nodes()) {
    showsValue[node] = node == value || (node->as<View>() && showsValue[node->operands[0]]);
    std::vector<Value> operands = node->operands;
    for (Value& operand : operands) {
      const bool isLate = node->id > pause->id && showsValue[operand] && !showsValue[node];
      operand = isLate ? repeat(operand) : twins[operand];
    }
    twins[node] = b.copy(node, std::move(operands));
  }
  for (const auto& [name, output, replaces] : graph.outputs()) {
    result.addOutput(name, showsValue[output] ? repeat(output) : twins[output], replaces);
  }
  copyShapeGuards(graph, result);
  return withoutRedundantNodes(result);
}

}  // namespace salicon
