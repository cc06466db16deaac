#pragma once

#include "backend/common/kernel_template.h"
#include "backend/common/matmul.h"
#include "backend/cuda/tile/gpus.h"
#include "backend/cuda/tile/tiling.h"

// The cost model for tiled matmuls. It estimates the cycles of the busiest multiprocessor.
namespace salicon::cuda {

/// The multiply-adds of F32 in one cycle of one multiprocessor.
inline constexpr double kScalarRate = 64;
/// A thread's, for addresses, masks and the like.
inline constexpr int64_t kOtherRegisters = 48;

Roofline rooflineOf(const CudaTarget& target);

/// With a smaller M or N a tile is mostly padding, and the matmul is bound by memory.
bool fillsTiles(const Matmul& matmul);
bool usesTensorCores(const Matmul& matmul, const CudaTarget& target);

/// What one block needs, and what one step of it costs where it has all of a multiprocessor.
struct Demands {
  int64_t warps;
  int64_t registers;
  int64_t elementBytes;
  double arithmeticCycles;
  int64_t sharedBytesRead;
};

/// Gathers one template's candidates for a group whose anchor is `matmul`.
class TiledCandidates {
 public:
  TiledCandidates(const Group& group, const Matmul& matmul, const CudaTarget& target);

  /// Adds the tiling as it is and, if that is faster, with its best split of K. It has fewer stages
  /// where K is short, and is left out if shared memory is too small for it.
  void add(const Tiling& tiling, const Demands& demands, const Panel& panel,
           int64_t alignmentOfK = 1);
  KernelCandidates take() && { return std::move(candidates_); }

 private:
  const Matmul& matmul_;
  Gpu gpu_;
  int64_t sharedLimit_;
  double fusedSeconds_;
  KernelCandidates candidates_;
};

}  // namespace salicon::cuda
