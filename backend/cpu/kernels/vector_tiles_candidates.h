#pragma once

#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {

/// Of one core.
Roofline rooflineOf(const CpuTarget& target);

/// One for each tile that the registers can hold.
KernelCandidates vectorTilesCandidates(const KernelRequest& request, const CpuTarget& target);

/// See TargetHooks::multipliesBytes.
bool multipliesBytes(const Matmul& matmul, const CpuTarget& target);

}  // namespace salicon::cpu
