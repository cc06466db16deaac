#pragma once

#include "backend/schedule/lowering.h"
#include "ir/target.h"

namespace salicon::cuda {

inline constexpr int kWarpThreads = 32;
/// The most that one thread loads or stores with one instruction.
inline constexpr int kVectorBytes = 16;
/// What a block may declare statically, on every architecture.
inline constexpr int64_t kSharedBytes = int64_t{48} << 10;

/// A thread for each vector of results, or several for a long reduction. Takes any group.
void lowerThreads(Lowering& lowering, const CudaTarget& target);

/// Schedule::RegisterTiles.
void lowerRegisterTiles(Lowering& lowering);

/// Schedule::TensorCores.
void lowerTensorCores(Lowering& lowering);

}  // namespace salicon::cuda
