#pragma once

#include "backend/common/lowering.h"
#include "backend/common/matmul.h"
#include "ir/plan/target.h"

namespace salicon::cpu {

/// Vector loops over any group: elementwise, Concat, Reduce, and contractions that suit no tiles.
void lowerLoops(Lowering& lowering, const CpuTarget& target);

/// Schedule::VectorTiles, for a matmul that suits tiles.
KernelConfig chooseVectorTiles(const Matmul& matmul, const CpuTarget& target);
void lowerVectorTiles(Lowering& lowering, const CpuTarget& target);

/// A softmax or a normalization along the last axis. A row is read once, and stays in the cache.
bool suitsRows(Value composite);
void lowerRows(Lowering& lowering, const CpuTarget& target);

/// Attention, whose scores never leave the cache.
bool suitsAttention(Value composite, const CpuTarget& target);
void lowerAttention(Lowering& lowering, const CpuTarget& target);

/// A Transform, with vectors along its last axis, which is not transformed.
void lowerTransform(Lowering& lowering, const CpuTarget& target);

/// See TargetHooks::multipliesBytes.
bool multipliesBytes(const Matmul& matmul, const CpuTarget& target);

/// See TargetHooks::winogradTile.
std::vector<int64_t> chooseWinogradTile(Value convolution, const CpuTarget& target);

}  // namespace salicon::cpu
