#pragma once

#include "backend/common/lowering.h"
#include "backend/common/matmul.h"
#include "ir/plan/target.h"

// Those that return a bool build nothing, and return false, for a group that does not suit them.
namespace salicon::cuda {

inline constexpr int kWarpThreads = 32;
/// The most that one thread loads or stores with one instruction.
inline constexpr int kVectorBytes = 16;

/// A thread for each vector of results, or several for a long reduction. Takes any group.
void lowerThreads(Lowering& lowering, const CudaTarget& target);

/// A group with no anchor, which reads along one axis and writes along another.
bool lowerTranspose(Lowering& lowering);

/// A few rows times a matrix of weights.
bool lowerMatrixVector(Lowering& lowering, const CudaTarget& target);

/// A depthwise convolution with enough results for each thread to take several.
bool lowerDepthwise(Lowering& lowering, const CudaTarget& target);

/// Softmax and normalization along the last axes.
bool suitsRows(Value composite, const CudaTarget& target);
void lowerRows(Lowering& lowering, const CudaTarget& target);

KernelConfig chooseRegisterTiles(const Matmul& matmul, const CudaTarget& target);
void lowerRegisterTiles(Lowering& lowering);

/// Whether every one of the target's GPUs can multiply such factors on tensor cores. F32 means
/// TF32.
bool hasTensorCoresFor(DType factor, const CudaTarget& target);
KernelConfig chooseTensorCores(const Matmul& matmul, const CudaTarget& target);
void lowerTensorCores(Lowering& lowering, const CudaTarget& target);

/// Schedule::General for an Attention that `lowerAttention` cannot take.
KernelConfig chooseAttention(Value attention, const CudaTarget& target);
void lowerAttention(Lowering& lowering);

}  // namespace salicon::cuda
