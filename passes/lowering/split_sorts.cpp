#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"
#include "passes/selection/selection.h"

namespace salicon {
namespace {

Value mergeSort(Builder& b, Value keys, const Sort& sort, int64_t run) {
  const int last = keys->rank() - 1;
  const Value moved = moveAxis(b, keys, sort.axis, last);
  const Value lines = mergeLeadingAxes(b, moved, last);
  const Expr length = lines->shape()[1];
  Value positions = b.cast(sortedInRuns(b, lines, run, sort.descending), DType::I32);
  for (; run < length.bounds().max; run *= 2) {
    positions = b.composite(MergeRuns{run, sort.descending}, {lines, positions});
  }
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
