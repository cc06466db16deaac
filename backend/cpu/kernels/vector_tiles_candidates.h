#pragma once

#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {

/// Of one core.
Roofline rooflineOf(const CpuTarget& target);

/// One for each tile that the registers can hold, and each way to read the right operand.
KernelCandidates vectorTilesCandidates(const KernelRequest& request, const CpuTarget& target);

/// Whether moving along the axis may enter or leave padding.
bool isPaddedAlong(Value operand, int axis);

/// Whether a task copies each slab of a right operand that is not packed. Rows that lie far apart
/// would push one another out of the cache before the task's last tile had read them.
bool stagesRhs(const Matmul& matmul, const Tile& block, const Tile& registers);

/// See TargetHooks::multipliesBytes.
bool multipliesBytes(const Matmul& matmul, const CpuTarget& target);

}  // namespace salicon::cpu
