#pragma once

#include "backend/common/code.h"
#include "ir/plan/plan.h"
#include "ir/plan/target.h"

namespace salicon {

/// The kernel that calls a plugin's for one launch. To the runtime it is a kernel like any other,
/// so it is in the CUDA graph, in loops on the device, in profiles and under the simulator's
/// checks.
struct Adapter {
  /// Without a symbol.
  KernelCall call;
  /// C or CUDA: what goes before the function's name, and what follows it.
  std::string head;
  std::string rest;
};

Adapter adapterFor(const Plan& plan, const Launch& launch, const Target& target);

}  // namespace salicon
