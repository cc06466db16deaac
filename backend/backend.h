#pragma once

#include "backend/common/code.h"
#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

namespace salicon {

/// The target must outlive them.
TargetHooks hooksFor(const Target& target, bool callsCudnn = false);

/// Lowers each launch's kernels, and emits them all.
Code generateCode(const Plan& plan, const Target& target);

}  // namespace salicon
