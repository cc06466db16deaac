#pragma once

#include "backend/common/lowering.h"
#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

namespace salicon {

TargetHooks targetHooks(const CudaTarget& target);
void lower(Lowering& lowering, const KernelCandidate& candidate, const CudaTarget& target);

}  // namespace salicon
