#pragma once

#include "backend/common/kernel_template.h"
#include "backend/common/matmul.h"
#include "ir/plan/target.h"

namespace salicon::cuda {

using Template = KernelTemplate<CudaTarget>;

#define TEMPLATE(name) extern const Template name;
#include "backend/cuda/kernels/templates.def"
#undef TEMPLATE

}  // namespace salicon::cuda
