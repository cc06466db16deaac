#pragma once

#include "ir/plan/target_hooks.h"

namespace salicon {

/// `largest`, which is the group's best candidate at the upper bounds, with the kernels that serve
/// smaller runs much better. Its workspaces grow to serve them too.
KernelCandidate withSizeClasses(KernelCandidate largest, const KernelRequest& request,
                                const TargetHooks& hooks);

}  // namespace salicon
