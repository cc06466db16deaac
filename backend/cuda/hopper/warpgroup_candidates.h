#pragma once

#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

// The tilings of a persistent matmul on `wgmma`, and what each costs.
namespace salicon::cuda {

/// Those whose blocks take whole tiles.
KernelCandidates wholeTileCandidates(const KernelRequest& request, const CudaTarget& target);

/// Those with stream-K, where it is faster than the same tiles whole.
KernelCandidates streamCandidates(const KernelRequest& request, const CudaTarget& target);

}  // namespace salicon::cuda
