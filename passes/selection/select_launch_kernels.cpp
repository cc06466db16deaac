#include <algorithm>

#include "ir/support/error.h"
#include "passes/selection/passes.h"
#include "passes/selection/selection.h"

namespace salicon {
namespace {

/// A guarded kernel costs its code and, on CUDA, a node of the graph in every run. That pays where
/// runs are known to be small: state that grows is a cache, which most runs extend by one token. A
/// variant serves them better still.
bool wantsGuardedKernels(const EntryPlan& entry) {
  const Graph& graph = entry.graph();
  return entry.variants.empty() && std::ranges::any_of(graph.outputs(), [&](const Output& output) {
           return output.replaces && output.value->type != graph.inputs()[*output.replaces]->type;
         });
}

KernelCandidates kernelsFor(const Plan& plan, const Launch& launch, const TargetHooks& hooks,
                            bool wantsGuarded) {
  const KernelCandidate& selected = selectionOf(launch.group.anchor).candidate();
  const bool isSettled = !selected.kernelTemplate.empty() && !selected.isFallback;
  if (isSettled && !wantsGuarded) return {selected};

  // It is too late to pack an operand or to plan a workspace.
  KernelCandidates candidates = hooks.candidates({launch.group, &plan, &launch});
  std::erase_if(candidates, [](const KernelCandidate& it) { return it.needs != Needs(); });
  const KernelCandidate* unguarded = isSettled ? &selected : bestOf(candidates);
  expect(unguarded != nullptr, "no template takes a launch");

  KernelCandidates kernels;
  std::ranges::copy_if(candidates, std::back_inserter(kernels), [&](const KernelCandidate& it) {
    return wantsGuarded && it.guard != always();
  });
  kernels.push_back(*unguarded);
  return kernels;
}

}  // namespace

void selectLaunchKernels(Plan& plan, const TargetHooks& hooks) {
  for (const EntryPlan& entry : plan.entries) {
    const bool wantsGuarded = wantsGuardedKernels(entry);
    for (int step = entry.firstStep; step < entry.endStep; ++step) {
      auto* launch = std::get_if<Launch>(&plan.steps[step]);
      if (launch) launch->kernels = kernelsFor(plan, *launch, hooks, wantsGuarded);
    }
  }
}

}  // namespace salicon
