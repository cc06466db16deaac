#pragma once

#include "tools/gpusim/builder/builder.h"

namespace salicon::gpusim {

/// For f32 or f64.
Lanewise fusedMultiplyAdd(Type type);

/// Replaces each run of fp32 fmas by one instruction that walks a dense list of their rows. Most of
/// a register-tiled kernel is such runs, and as whole instructions they would crowd the registers
/// out of the host's first-level cache. Rows must have been packed already.
void batchFmas(Kernel& kernel);

}  // namespace salicon::gpusim
