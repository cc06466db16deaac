#pragma once

#include "tools/gpusim/state/kernel.h"

namespace salicon::gpusim {

/// Numbers the registers of a kernel's `wgmma`s, and those that moves join them to, and puts a
/// check before every other use of one. Rows must not have been packed yet.
void watchWarpgroupRegisters(Kernel& kernel);

}  // namespace salicon::gpusim
