#include "passes/selection/selection.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/support/error.h"
#include "passes/fusion/passes.h"
#include "passes/selection/passes.h"
#include "passes/selection/size_classes.h"

namespace salicon {

Group groupOfOne(Value anchor) { return {anchor, {anchor}, anchor->operands, {anchor}}; }

const KernelCandidate* bestOf(const KernelCandidates& candidates) {
  const auto rank = [](const KernelCandidate& it) {
    return std::pair(it.isFallback, it.estimatedSeconds);
  };
  const KernelCandidate* best = nullptr;
  for (const KernelCandidate& candidate : candidates) {
    if (candidate.guard == always() && (!best || rank(candidate) < rank(*best))) best = &candidate;
  }
  return best;
}

Graph reopenSelections(const Graph& graph) {
  return copyOf(graph, [](Value, Op& op, Attributes&) {
    op = withBodies(std::move(op), reopenSelections);
    if (Selection* selection = selectionIn(op)) *selection = selection->reopened();
  });
}

// The groups are those that the graph would have as it is. Packing will add others around them, but
// leaves each anchor its epilogue.
Graph selectKernels(const Graph& graph, const TargetHooks& hooks) {
  const std::vector<Group> groups = fuse(graph);
  ValueMap<const Group*> groupOf(graph);
  for (const Group& group : groups) {
    if (group.anchor) groupOf[group.anchor] = &group;
  }
  return copyOf(graph, [&](Value node, Op& op, Attributes&) {
    Selection* selection = selectionIn(op);
    if (!selection || selection->isMade() || node->foldable) return;
    expect(groupOf[node] != nullptr, "an anchor has no group");
    const KernelCandidates candidates = hooks.candidates({*groupOf[node]});
    const KernelCandidate* best = bestOf(candidates);
    expect(best != nullptr, "no template takes a group");
    *selection = Selection(withSizeClasses(*best, *groupOf[node], hooks));
  });
}

}  // namespace salicon
