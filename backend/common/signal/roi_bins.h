#pragma once

#include "backend/common/lowering.h"
#include "ir/plan/target_hooks.h"

// The kernel of a RoiAlign, for both targets. Each bin loops over its own samples, so a large
// region costs the others nothing.
namespace salicon {

/// One, if the group is a RoiAlign.
KernelCandidates roiAlignCandidates(const Group& group);

/// Computes and writes results of one bin: only their channel may depend on the lane.
void poolBin(Lowering& lowering, const MaskedIndex& results);

}  // namespace salicon
