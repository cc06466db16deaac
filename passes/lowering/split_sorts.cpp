#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"
#include "passes/selection/selection.h"

namespace salicon {
namespace {

/// The passes that only some runs of an open length need come a few at a time, under an If.
Value mergeAll(Builder& b, Value lines, Value positions, MergeRuns merge) {
  constexpr int kPassesTogether = 3;
  const Expr length = lines->shape()[1];
  const auto mergeRest = [&]() -> Builder::Values {
    MergeRuns next = merge;
    Value merged = positions;
    for (int pass = 0; pass < kPassesTogether && next.run < length.bounds().max; ++pass) {
      merged = b.composite(next, {lines, merged});
      next.run *= 2;
    }
    return {mergeAll(b, lines, merged, next)};
  };
  if (merge.run >= length.bounds().max) return positions;
  // An If that merges nothing takes a launch to copy.
  const bool isWorthSkipping =
      merge.run >= length.bounds().min && 4 * merge.run < length.bounds().max;
  if (!isWorthSkipping) return mergeRest()[0];
  return b.branch(less(merge.run, length), mergeRest, [&] { return std::vector{positions}; })[0];
}

Value mergeSort(Builder& b, Value keys, const Sort& sort, int64_t run) {
  const int last = keys->rank() - 1;
  const Value moved = moveAxis(b, keys, sort.axis, last);
  const Value lines = mergeLeadingAxes(b, moved, last);
  const Expr length = lines->shape()[1];
  const Value inRuns = b.cast(sortedInRuns(b, lines, run, sort.descending), DType::I32);
  const Value positions = mergeAll(b, lines, inRuns, {run, sort.descending});
  const Value all = moveAxis(b, b.reshape(positions, moved->shape()), last, sort.axis);
  return b.cast(b.slice(all, sort.axis, 0, sort.count.value_or(length)), DType::I64);
}

}  // namespace

Graph splitSorts(const Graph& graph, const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* sort = node->asComposite<Sort>();
    if (!sort || node->foldable) return nullptr;
    const int64_t longest = operands[0]->shape()[sort->axis].bounds().max;
    const bool isSplit = hooks.sortedRun > 0 && longest > hooks.sortedRun &&
                         longest <= INT32_MAX / 2 && hooks.candidates({groupOfOne(node)}).empty();
    return isSplit ? mergeSort(b, operands[0], *sort, hooks.sortedRun) : nullptr;
  });
}

}  // namespace salicon
