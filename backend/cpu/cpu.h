#pragma once

#include "backend/common/lowering.h"
#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

namespace salicon {

TargetHooks targetHooks(const CpuTarget& target);
void lower(Lowering& lowering, const KernelCandidate& candidate, const CpuTarget& target);

}  // namespace salicon
