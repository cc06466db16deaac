#pragma once

#include "backend/common/code.h"
#include "backend/common/named_kernel.h"
#include "ir/plan/target.h"

namespace salicon {

/// Fills in the code's source, and its calls' shared memory.
void emit(const std::vector<NamedKernel>& kernels, const CudaTarget& target, Code& code);

}  // namespace salicon
