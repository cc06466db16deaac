#pragma once

#include "backend/code.h"
#include "backend/common/lowering.h"
#include "backend/common/named_kernel.h"

namespace salicon {

TargetHooks targetHooks(const CudaTarget& target);
void lower(Lowering& lowering, const CudaTarget& target);
/// Fills in the code's source.
void emit(const std::vector<NamedKernel>& kernels, const CudaTarget& target, Code& code);

}  // namespace salicon
