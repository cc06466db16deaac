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
    // An estimate does not count the launches that stages save.
    return std::tuple(it.isFallback, !it.needs.takesStages, it.estimatedSeconds);
  };
  const KernelCandidate* best = nullptr;
  for (const KernelCandidate& candidate : candidates) {
    if (candidate.guard == always() && (!best || rank(candidate) < rank(*best))) best = &candidate;
  }
  return best;
}

void dropGuardsOnLengths(KernelCandidates& kernels, const std::optional<Sequences>& sequences) {
  std::erase_if(kernels, [&](const auto& it) { return sequences && sequences->varies(it.guard); });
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
  const bool decodes = graph.hasGrowingState();
  const std::optional<Sequences> sequences = Sequences::of(graph);
  const ValueMap<bool> perSequence = findPerSequence(graph);
  return copyOf(graph, [&](Value node, Op& op, Attributes&) {
    Selection* selection = selectionIn(op);
    if (!selection || selection->isMade() || node->foldable) return;
    expect(groupOf[node] != nullptr, "an anchor has no group");
    const KernelRequest request{.group = *groupOf[node],
                                .decodes = decodes,
                                .isPerSequence = isPerSequence(*groupOf[node], perSequence)};
    const KernelCandidates candidates = hooks.candidates(request);
    const KernelCandidate* best = bestOf(candidates);
    expect(best != nullptr, "no template takes a group");
    KernelCandidate chosen = withSizeClasses(*best, request, hooks);
    dropGuardsOnLengths(chosen.smaller, sequences);
    *selection = Selection(std::move(chosen));
  });
}

}  // namespace salicon
