#include <algorithm>

#include "ir/plan/custom_launch.h"
#include "ir/support/error.h"
#include "passes/selection/passes.h"
#include "passes/selection/selection.h"

namespace salicon {
namespace {

KernelCandidates kernelsFor(const Plan& plan, const Launch& launch, const TargetHooks& hooks,
                            bool decodes) {
  if (customIn(launch.group)) return {customKernelOf(launch.group)};
  const KernelCandidate& selected = selectionOf(launch.group.anchor).candidate();
  const bool isSettled = !selected.kernelTemplate.empty() && !selected.isFallback;
  if (selected.needs.takesStages || (isSettled && isStatic(launch.group.anchor->shape())))
    return {selected};

  // It is too late to pack an operand or to plan a workspace.
  KernelCandidates candidates = hooks.candidates({.group = launch.group,
                                                  .plan = &plan,
                                                  .launch = &launch,
                                                  .decodes = decodes,
                                                  .isPerSequence = launch.isPerSequence});
  std::erase_if(candidates, [](const KernelCandidate& it) { return it.needs != Needs(); });
  const KernelCandidate* unguarded = isSettled ? &selected : bestOf(candidates);
  expect(unguarded != nullptr, "no template takes a launch");

  // Only in a decoder are several dimensions often at their least together.
  KernelCandidates kernels;
  std::ranges::copy_if(candidates, std::back_inserter(kernels), [&](const KernelCandidate& it) {
    return it.guard != always() && (decodes || it.guard.symbols().size() == 1);
  });
  std::ranges::copy(unguarded->smaller, std::back_inserter(kernels));
  kernels.push_back(*unguarded);
  return kernels;
}

}  // namespace

void selectLaunchKernels(Plan& plan, const TargetHooks& hooks) {
  for (const EntryPlan& entry : plan.entries) {
    const bool decodes = entry.graph().hasGrowingState();
    const std::optional<Sequences> sequences = Sequences::of(entry.graph());
    for (int step = entry.firstStep; step < entry.endStep; ++step) {
      auto* launch = std::get_if<Launch>(&plan.steps[step]);
      if (!launch) continue;
      launch->kernels = kernelsFor(plan, *launch, hooks, decodes);
      dropGuardsOnLengths(launch->kernels, sequences);
    }
  }
}

}  // namespace salicon
