#pragma once

#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

namespace salicon::cuda {

/// Those of the `attention` template. Their configurations are AttentionTilings.
KernelCandidates attentionCandidates(const KernelRequest& request, const CudaTarget& target);

/// Makes room in the candidates' workspaces for the splits of the kernel that a decoder gets for
/// its runs of one query. Where the keys are appended to a cache, one with no workspace gets a
/// twin.
KernelCandidates withDecodingWorkspace(KernelCandidates candidates, const KernelRequest& request,
                                       const CudaTarget& target);

}  // namespace salicon::cuda
