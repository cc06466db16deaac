#include <algorithm>
#include <ranges>

#include "ir/eval/evaluator.h"
#include "ir/graph/parameters.h"
#include "ir/graph/rewrite.h"
#include "passes/canonical/passes.h"

namespace salicon {
namespace {

/// A constant this small costs less than computing it, whatever it was made from.
constexpr int64_t kSmallElements = 1 << 16;

int64_t elementsOf(Value value) { return elementCount(value->shape()).value(); }

/// The foldable values that are no larger as constants than what they are computed from.
ValueMap<bool> findWorthFolding(const Graph& graph) {
  ValueMap<bool> worthFolding(graph);
  ValueMap<int64_t> sourceElements(graph);
  for (Value node : graph.nodes()) {
    if (!node->foldable) continue;
    int64_t sources = node->as<Constant>() ? elementsOf(node) : 0;
    for (Value operand : node->operands) sources += sourceElements[operand];
    sourceElements[node] = std::min(sources, elementsOf(node));

    if (node->as<View>()) {
      const Value source = node->operands[0];
      worthFolding[node] = worthFolding[source] && elementsOf(node) <= elementsOf(source);
    } else if (!node->as<Iota>()) {  // A position costs a kernel less than a load.
      worthFolding[node] = elementsOf(node) <= std::max(2 * sources, kSmallElements) ||
                           node->as<Contract>() || node->as<Reduce>();
    }
  }
  return worthFolding;
}

}  // namespace

Graph foldConstants(const Graph& graph, const Folding& folding) {
  // Only the last value of a constant computation is evaluated: the evaluator frees the rest.
  const ValueMap<bool> worthFolding = findWorthFolding(graph);
  ValueMap<bool> needed(graph);
  ValueMap<Value> foldedFrom(graph);
  for (const Output& output : graph.outputs()) needed[output.value] = true;
  for (Value node : graph.nodes() | std::views::reverse) {
    if (!needed[node] && !node->as<BindDim>()) continue;
    if (isKeptConstant(node)) {
      foldedFrom[node] = node->operands[0];
    } else if (worthFolding[node]) {
      foldedFrom[node] = node;
    } else {
      for (Value operand : node->operands) needed[operand] = true;
    }
  }
  RecipeRecorder recipes;
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>&) -> Value {
    if (!foldedFrom[node]) return nullptr;
    const Value value = foldedFrom[node];
    if (const auto* given = value->as<Constant>()) return b.constant(*given);
    Tensor elements = folding.compute ? folding.compute(value) : foldUnpinned(value);
    // Its recipe decides what a replaceable weight shares a buffer with.
    if (!folding.recordsRecipes && !value->isReplaceable) return b.constant(std::move(elements));
    return b.constant(constantFor(value, std::move(elements), &recipes));
  });
}

}  // namespace salicon
