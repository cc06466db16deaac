#pragma once

#include <algorithm>

#include "backend/common/tile.h"
#include "ir/graph/selection.h"

namespace salicon::cuda {

/// The configuration of a kernel whose blocks stage tiles in shared memory. In attention, M counts
/// queries and N counts keys.
struct Tiling {
  /// What one block computes, and how much of K it takes at a time.
  Tile block;
  /// What one thread or one warp holds.
  Tile registers;
  /// The steps of K that shared memory holds at once.
  int stages = 1;
  /// The blocks that share one tile's K. The last to finish adds up their accumulators.
  int splits = 1;

  static Tiling from(const Config& config) {
    return {tileIn(config, "block_tile"), tileIn(config, "register_tile"),
            static_cast<int>(config["stages"]), static_cast<int>(config["splits"])};
  }
  Config config() const {
    return {{settingOf("block_tile", block),
             settingOf("register_tile", registers),
             {"stages", {stages}},
             {"splits", {splits}}}};
  }
};

/// A kernel with more tiles than this does not split them.
inline constexpr int64_t kMostSplitTiles = 256;

/// Those of a kernel that splits: what its blocks leave for the last of them, and a counter for
/// each tile.
inline std::vector<WorkspaceNeeds> splitWorkspaces(TensorType partialSums) {
  return {{"partial sums", std::move(partialSums)},
          {"arrival counters", {DType::U32, {kMostSplitTiles}}, /*staysZero=*/true}};
}

/// With fewer blocks than this, as a weight's gradient has without split-K, part of a GPU is idle.
inline double utilizationOf(int64_t blocks) {
  constexpr int64_t kBlocksToFillAGpu = 64;
  return static_cast<double>(std::clamp<int64_t>(blocks, 1, kBlocksToFillAGpu)) / kBlocksToFillAGpu;
}

}  // namespace salicon::cuda
