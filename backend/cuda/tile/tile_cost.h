#pragma once

#include "backend/common/matmul.h"
#include "backend/cuda/tile/rates.h"
#include "backend/cuda/tile/tiling.h"
#include "ir/plan/target_hooks.h"

// The cost model for tiled matmuls. It estimates the cycles of the busiest multiprocessor, and the
// bytes that DRAM must move.
namespace salicon::cuda {

/// A thread's, for addresses, masks and the like.
inline constexpr int64_t kOtherRegisters = 48;

/// The bytes of K in one step of a tensor-core kernel.
inline constexpr int64_t kShortLine = 64;
inline constexpr int64_t kLongLine = 128;

// For one multiprocessor, and alike on every architecture.
inline constexpr double kSharedBytesPerCycle = 128;
inline constexpr int64_t kSchedulers = 4;
/// A scheduler starts an integer instruction for half a warp each cycle.
inline constexpr double kIntegerIssueCycles = 2;
/// The loads' latencies in two fences and an atomic operation, one after another.
inline constexpr double kLatenciesToArrive = 2.5;

inline double real(int64_t value) { return static_cast<double>(value); }

/// With a smaller M or N a tile is mostly padding, and the matmul is bound by memory.
bool fillsTiles(const Matmul& matmul);
bool usesTensorCores(const Matmul& matmul, const CudaTarget& target);

/// What every tile of the tensor-core templates can read, so that variants for other shapes and
/// plans for other GPUs share their weights.
Panel tensorCorePanel(const Matmul& matmul);
/// Their needs, but for workspaces.
Needs tensorCoreNeeds(const Matmul& matmul);

/// What a matmul's group costs however it is tiled.
struct MatmulWork {
  MatmulWork(const KernelRequest& request, const Matmul& matmul);

  double lhsBytes = 0;
  double rhsBytes = 0;
  /// See `tileAt`.
  double narrowestBands = 1;
  /// For each result: what its epilogue reads and writes, and the instructions that it takes.
  double epilogueBytes = 0;
  double epilogueInstructions = 0;
  double results = 0;

  /// Each operand is read once if the smaller stays in the cache. Otherwise the larger is read for
  /// each band of the smaller that does.
  double memoryBytes(const Rates& rates) const;
  /// For one tile, in one of `busy` multiprocessors, with that many schedulers at work.
  double epilogueCycles(const Rates& rates, const Tile& tile, double busy, double schedulers) const;
};

/// What one block needs, and what one step of it costs where it has all of a multiprocessor.
struct Demands {
  int64_t warps;
  int64_t registers;
  int64_t elementBytes;
  double arithmeticCycles;
  int64_t sharedBytesRead;
};

/// Gathers the candidates of a template that has a block for each tile.
class TiledCandidates {
 public:
  TiledCandidates(const KernelRequest& request, const Matmul& matmul, const CudaTarget& target);

  const Rates& rates() const { return rates_; }

  /// Adds the tiling as it is and, if that is faster, with its best split of K. It has fewer stages
  /// where K is short, and is left out if shared memory is too small for it.
  void add(const Tiling& tiling, const Demands& demands, const Needs& ofOperands);
  KernelCandidates take() && { return std::move(candidates_); }

 private:
  /// `steps` are one block's share of K, and `instructions` are the others in each.
  double cycles(const Tiling& tiling, const Demands& demands, int64_t instructions, int64_t tiles,
                int64_t steps) const;

  const Matmul& matmul_;
  RunSize size_;
  Gpu gpu_;
  Rates rates_;
  MatmulWork work_;
  int64_t sharedLimit_;
  KernelCandidates candidates_;
};

}  // namespace salicon::cuda
