// Finds registers that are used while a `wgmma` owns them, or with no `wgmma.fence` before it.
#pragma once

#include <span>

#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

/// The step before an instruction that uses watched registers, as `Kernel::registerUses` lists them
/// at `immediate`.
void checkRegisterUse(Warp& warp, const Instruction& instruction);

/// A `wgmma` starts with these watched registers.
void lendRegisters(Warp& warp, const Instruction& instruction, std::span<const uint32_t> registers);

}  // namespace salicon::gpusim
