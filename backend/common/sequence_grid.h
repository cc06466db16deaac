#pragma once

#include "ir/kernel/builder.h"
#include "ir/plan/plan.h"

namespace salicon {

/// Makes the kernel of one sequence that of all the run's sequences, one after another in its grid.
/// A task first loads its sequence's slot and lengths from `table`, the plan's sequence table. The
/// grid is sized for the longest that they can be, so the host never needs them.
void repeatForEachSequence(kernel::Kernel& kernel, kernel::ArrayId table, const Plan& plan,
                           const EntryPlan& entry, const Launch& launch);

}  // namespace salicon
