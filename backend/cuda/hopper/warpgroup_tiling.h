#pragma once

#include "backend/cuda/hopper/pipeline.h"
#include "backend/cuda/tile/tiling.h"

namespace salicon::cuda {

/// The most multiprocessors that a GPU of sm_90 has. A persistent kernel has a block for each.
inline constexpr int kMostPersistentBlocks = 132;

/// In words, of the 16 rows of 32 results that a warp sends through shared memory if rows are
/// misaligned. The four rows that 16 threads write at once then take different banks.
inline constexpr int kSlabPitch = 40;

/// The configuration of a persistent matmul on `wgmma`. Its `registers` are one warpgroup's, and as
/// wide as the block's tile. Its `splits` are the most blocks that share a tile's K.
struct WarpgroupTiling : Tiling {
  /// With two, each team of consumers takes every other tile, and so one's epilogue overlaps the
  /// other's multiplying: "ping-pong".
  int teams = 1;
  /// The blocks of a cluster take neighbouring tiles along M, and share the right operand's copies.
  int clusterBlocks = 1;
  /// Each step has accumulators of its own, which are then added to the others. Tensor cores keep
  /// only about 14 bits of a sum of 8-bit floats' products.
  bool promotesSums = false;

  int consumersInATeam() const { return partsIn(block, registers); }
  int consumers() const { return teams * consumersInATeam(); }
  /// Of one thread.
  int64_t accumulators() const { return registers.m * registers.n / kWarpgroupThreads; }
  /// Whether the consumers need more than an even share of the registers.
  bool starvesProducer() const {
    return consumers() > 1 && accumulators() > (promotesSums ? 32 : 64);
  }
  Tile cluster() const { return {block.m * clusterBlocks, block.n, block.k}; }

  static WarpgroupTiling from(const Config& config) {
    return {Tiling::from(config), static_cast<int>(config["teams"]),
            static_cast<int>(config["cluster"]), config["promotes"] != 0};
  }
  Config wholeConfig() const {
    Config all = config();
    all.settings.insert(
        all.settings.end(),
        {{"teams", {teams}}, {"cluster", {clusterBlocks}}, {"promotes", {promotesSums ? 1 : 0}}});
    return all;
  }
};

}  // namespace salicon::cuda
