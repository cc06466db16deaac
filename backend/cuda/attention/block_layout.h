#pragma once

#include "backend/cuda/attention/shape.h"
#include "backend/cuda/tile/staged_tile.h"
#include "backend/cuda/tile/tiling.h"

namespace salicon::cuda {

/// The configuration of the `attention` template. M counts queries and N counts keys.
struct AttentionTiling : Tiling {
  /// The groups of whole warps that share out a tile's keys, each with a softmax of its own.
  int keyGroups = 1;
  /// With tensor cores, `registers` is a warp's tile of scores. Without, it is a thread's.
  bool usesTensorCores = true;
  /// The fragments of the queries stay in registers.
  bool holdsQueries = false;
  /// See AttentionShape::withOneQuery.
  bool hasOneQuery = false;

  static AttentionTiling from(const Config& config);
  Config toConfig() const;

  int threads() const {
    return static_cast<int>(partsIn(block, registers)) * (usesTensorCores ? kWarpThreads : 1);
  }
  int64_t keysOfAGroup() const { return block.n / keyGroups; }
  /// The threads that share a row.
  int team() const { return usesTensorCores ? 4 : static_cast<int>(keysOfAGroup() / registers.n); }
};

/// Where a block keeps what in shared memory. Once the keys are done, it is used again for each key
/// group's results, and their row maxima and row sums.
struct AttentionMemory {
  AttentionMemory(const AttentionShape& shape, const AttentionTiling& tiling,
                  kernel::ArrayId array = 0);
  /// For queries and keys of `depth` columns, and values of `columns`.
  AttentionMemory(int64_t depth, int64_t columns, DType operandType, const AttentionTiling& tiling,
                  kernel::ArrayId array, int64_t firstWord);

  /// The columns of the values and of the results, with their padding.
  int64_t width;
  StagedTile::Layout queries;
  StagedTile::Layout keys;
  StagedTile::Layout values;
  /// In words, as are the rest. Only a kernel without tensor cores has its weights here. The
  /// padding in a pitch keeps the rows that a warp touches at once in different banks.
  int64_t firstWeight;
  int64_t weightPitch;
  int64_t resultPitch;
  int64_t firstRowMax;
  int64_t firstRowSum;
  int64_t words;
};

/// What the blocks that split the keys leave for the last of them: [splits, rows of all heads,
/// numbers]. The numbers are a row's accumulators in whole fours, and four more that start with
/// its row max and its row sum.
TensorType partialResultsOf(const AttentionShape& shape, int splits);

}  // namespace salicon::cuda
