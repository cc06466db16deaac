#pragma once

#include <cstdint>
#include <span>

#include "ir/plan/target.h"
#include "ir/types/type.h"

namespace salicon::cuda {

inline constexpr int kWarpThreads = 32;
/// The most that one thread loads or stores with one instruction.
inline constexpr int kVectorBytes = 16;
/// The least that global memory moves.
inline constexpr int kSectorBytes = 32;
/// The registers of one multiprocessor.
inline constexpr int kRegisterFile = 64 << 10;

/// An architecture's limits, and the size of a typical GPU of it.
struct Gpu {
  int capability;
  int multiprocessors;
  /// Of one multiprocessor.
  int sharedKibibytes;
  int residentThreads;

  bool copiesAsynchronously() const { return capability >= 80; }
  /// Whether it has programmatic dependent launch.
  bool startsKernelsEarly() const { return capability >= 90; }
  int64_t sharedBytes() const { return int64_t{sharedKibibytes} << 10; }
  /// From sm_80 on, the driver keeps a kibibyte of shared memory for each block.
  int64_t reservedBytes() const { return capability >= 80 ? 1024 : 0; }
};

/// In ascending order of capability.
std::span<const Gpu> knownGpus();

/// The GPU that a target's kernels are tuned for.
Gpu typicalGpu(const CudaTarget& target);

/// The shared memory that a block may use on every GPU that takes the target's plan.
int64_t sharedBytesLimit(const CudaTarget& target);

/// Whether every one of the target's GPUs can multiply such operands on tensor cores. F32 means
/// TF32.
bool hasTensorCoresFor(DType operandType, const CudaTarget& target);

}  // namespace salicon::cuda
