#pragma once

#include "backend/common/kernel_template.h"
#include "backend/common/matmul.h"
#include "ir/plan/target.h"

namespace salicon::cpu {

using Template = KernelTemplate<CpuTarget>;

#define TEMPLATE(name) extern const Template name;
#include "backend/cpu/kernels/templates.def"
#undef TEMPLATE

}  // namespace salicon::cpu
