#pragma once

#include "backend/code.h"
#include "backend/common/lowering.h"
#include "backend/common/named_kernel.h"

namespace salicon {

TargetHooks targetHooks(const CpuTarget& target);
void lower(Lowering& lowering, const CpuTarget& target);
/// Fills in the code's source and object.
void emit(const std::vector<NamedKernel>& kernels, const CpuTarget& target, Code& code);

}  // namespace salicon
