#pragma once

#include "backend/code.h"
#include "backend/schedule/lowering.h"
#include "backend/schedule/named_kernel.h"

namespace salicon {

Advisor advise(const CudaTarget& target);
void lower(Lowering& lowering, const CudaTarget& target);
/// Fills in the code's source.
void emit(const std::vector<NamedKernel>& kernels, const CudaTarget& target, Code& code);

}  // namespace salicon
