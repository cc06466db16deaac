#pragma once

#include "backend/common/named_kernel.h"
#include "ir/plan/target.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace salicon::cpu {

/// Adds the kernel to the module, as the function that KernelCall describes. Returns the bytes of
/// scratch that it needs.
int64_t translate(const NamedKernel& kernel, const CpuTarget& target, llvm::Module& module);

}  // namespace salicon::cpu
