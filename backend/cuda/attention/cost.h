#pragma once

#include "backend/common/tile.h"
#include "backend/cuda/attention/tile_softmax.h"
#include "backend/cuda/tile/rates.h"
#include "ir/plan/run_size.h"

// The cost model for attention. It estimates the time of the busiest multiprocessor.
namespace salicon::cuda {

/// What one block needs, and what one tile of keys asks of its multiprocessor.
struct AttentionDemands {
  /// Queries by keys.
  Tile block;
  int splits = 1;
  /// The blocks that a multiprocessor holds at once, and the warps of each that compute.
  int64_t resident = 1;
  int64_t warps = 4;

  double arithmeticCycles = 0;
  /// Of all warps, without those of the softmax.
  double instructions = 0;
  double sharedBytes = 0;
  /// The cycles in which a block's warps wait for one another, and those that its loads need.
  double stalls = 0;
  double latency = 0;
  /// The cycles before the kernel's first tile, and those that each takes before and after its
  /// keys.
  double start = 0;
  double ends = 0;
};

class AttentionCost {
 public:
  AttentionCost(const AttentionShape& shape, const RunSize& size, const CudaTarget& target);

  const Rates& rates() const { return rates_; }
  const MaskUse& masks() const { return masks_; }
  int64_t tiles(int64_t rowsInATile) const { return heads_ * tilesIn(rows_, rowsInATile); }
  double seconds(const AttentionDemands& demands) const;

 private:
  Rates rates_;
  int64_t heads_;
  int64_t rows_;
  int64_t rowsOfAQuery_;
  int64_t keys_;
  double bytesOfARow_;
  MaskUse masks_;
  double instructionsOfAScore_;
  /// Of the keys that the masks leave to one query.
  double meanSeen_ = 0;
  double mostSeen_ = 0;
  double memoryBytes_ = 0;
};

}  // namespace salicon::cuda
