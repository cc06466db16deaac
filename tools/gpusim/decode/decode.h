#pragma once

#include "tools/gpusim/builder/symbols.h"
#include "tools/gpusim/ptx/syntax.h"
#include "tools/gpusim/state/kernel.h"

namespace salicon::gpusim {

/// Decodes a kernel, with the functions that it calls inlined. Throws an Error that names the first
/// instruction that the simulator does not implement.
Kernel decodeKernel(const ptx::Function& function, const Symbols& module);

}  // namespace salicon::gpusim
