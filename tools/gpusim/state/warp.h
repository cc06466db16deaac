// The state of a running cluster of blocks, which is all that a handler sees.
#pragma once

#include <cuda.h>

#include <array>
#include <bit>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/gpusim/error.h"
#include "tools/gpusim/state/counters.h"
#include "tools/gpusim/state/footprint.h"
#include "tools/gpusim/state/kernel.h"
#include "tools/gpusim/state/launch.h"
#include "tools/gpusim/state/mbarrier.h"
#include "tools/gpusim/state/ordering.h"

namespace salicon::gpusim {

// Defined in hazards/. A block only carries them from execute/grid.cpp to the accesses.
class AsyncChecks;
class GlobalChecks;
class SharedChecks;

using HostPointers = std::array<std::byte*, kLanes>;

struct Barrier {
  uint32_t expectedWarps = 0;  ///< 0 for all that have not exited.
  uint32_t arrivedWarps = 0;   ///< With `bar.arrive`, which does not wait.
  uint32_t votes = 0;          ///< Of a `bar.red`.
  Knowledge released;
};

struct Block;

/// Blocks that run together. In a kernel without clusters, each block is one.
struct Cluster {
  std::vector<Block*> blocks;  ///< By rank.
  uint32_t clock = 0;
  uint64_t signals = 0;  ///< How often an mbarrier has changed.
  /// What the cluster's barrier has been given, and had been when it last opened.
  Knowledge gathering;
  Knowledge completed;
  Footprint read;  ///< By any cluster that has run here.
  Footprint written;
};

struct Block {
  static constexpr uint32_t kBarriers = 16;

  const Launch& launch;
  Cluster& cluster;
  std::byte* shared;
  Ordering ordering;
  SharedChecks* sharedChecks;
  GlobalChecks* globalChecks;
  AsyncChecks* asyncChecks;  ///< Null if there is nothing for it to find.
  std::span<Warp> warps;
  uint64_t number = 0;
  Extent index{};
  std::array<Barrier, kBarriers> barriers{};
  std::vector<MBarrier> mbarriers;
  uint32_t spareRegisters = 0;  ///< Given up by `setmaxnreg`, for each lane.
  Counters counters;
  BlockProfile profile;         ///< What `counters` and the warps do not hold.
  std::optional<Error> hazard;  ///< The first in any block that has run here.

  void countTensorCoreFlops(uint64_t flops, uint32_t operandBytes) {
    counters.tensorCoreFlops += flops;
    if (operandBytes == 1) profile.byteFlops += flops;
    if (operandBytes == 4) profile.tensorFloatFlops += flops;
  }
};

/// Lanes of one warp that stand at the same instruction.
struct Path {
  uint32_t next;
  LaneMask lanes;
  LaneMask awaited = 0;  ///< Lanes that must join these, or exit, before they go on.
  bool atBarrier = false;
};

/// A `cp.async` that has read its source and not yet written its destination.
struct PendingCopy {
  /// Leaves the arrays unset, for clearing them would cost as much as the copy.
  PendingCopy(LaneMask copyingLanes, uint32_t bytesOfLane)
      : lanes(copyingLanes), bytes(bytesOfLane) {}

  Row group;  ///< How many groups each lane had committed before it.
  HostPointers destination;
  std::array<std::byte, kLanes * 16> data;
  LaneMask lanes;
  uint32_t bytes;
};

/// The groups in which a warp commits its `wgmma`s or its bulk stores, and waits for them.
struct AsyncGroups {
  uint32_t issuedUntil = 0;            ///< The time just after the latest was issued.
  std::vector<uint32_t> commitClocks;  ///< That time, as it was at each commit.
  uint32_t completed = 0;

  void commit() { commitClocks.push_back(issuedUntil); }
  uint32_t committed() const { return commitClocks.size(); }
};

/// A register that some `wgmma` uses. Groups and fences are numbered from 1.
struct WatchedRegister {
  uint32_t lentAt = 0;     ///< The group of the latest `wgmma` that took it.
  uint32_t writtenAt = 0;  ///< The first `wgmma.fence` after another instruction wrote it.
};

struct Warp {
  Row committedGroups{};
  Row* rows;
  Block* block;
  std::byte* local;  ///< The frames of the 32 lanes, one after another.
  uint32_t index;
  LaneMask active = 0;
  LaneMask alive = 0;
  std::vector<Path> paths;          ///< Every live lane that is not running.
  std::vector<PendingCopy> copies;  ///< Oldest first.
  size_t landedCopies = 0;          ///< How many at the front of `copies` are done with.
  uint32_t barrier = 0;             ///< The number of the one that it reached last.
  uint32_t barrierVotes = 0;        ///< What that counted.
  LaneMask arrivedAtCluster = 0;    ///< Lanes whose arrival the cluster's barrier holds.
  LaneMask passedCluster = 0;       ///< Lanes for which it has opened, and that have yet to wait.
  uint32_t registers = 0;           ///< For each lane, as `setmaxnreg` counts them.
  AsyncGroups bulkStores;
  AsyncGroups multiplies;
  uint32_t multiplyFences = 0;
  std::vector<WatchedRegister> watched;
  uint64_t operations = 0;
  uint64_t roundTrips = 0;
  bool isLoading = false;  ///< It has read global memory since its last round trip ended.

  void countIssue(const Instruction& instruction) {
    block->counters.instructions += instruction.issues;
    operations += instruction.operations;
  }
  void endRoundTrip() { roundTrips += std::exchange(isLoading, false) ? 1 : 0; }
  const Instruction& instructionAt(const Path& path) const {
    return block->launch.kernel.code[path.next];
  }
  Row& output(const Instruction& instruction, size_t slot) const {
    return rows[instruction.rows[slot]];
  }
  const Row& input(const Instruction& instruction, size_t slot) const {
    return rows[instruction.rows[instruction.outputCount + slot]];
  }

  /// Throws an Error that names the kernel, the PTX line, the block and the thread.
  [[noreturn]] void fault(CUresult code, const Instruction& instruction, uint32_t lane,
                          std::string_view what) const;
  /// Keeps such an Error, for a mistake after which a GPU goes on.
  void reportHazard(CUresult code, const Instruction& instruction, uint32_t lane,
                    std::string_view what) const;
};

template <typename Function>
void forEachLane(LaneMask lanes, Function function) {
  for (; lanes != 0; lanes &= lanes - 1) function(static_cast<uint32_t>(std::countr_zero(lanes)));
}

/// The same, but quicker for a whole warp. For short bodies, of which it makes 33 copies.
template <typename Function>
void forEachLaneUnrolled(LaneMask lanes, Function function) {
  if (lanes != kAllLanes) return forEachLane(lanes, function);
#pragma GCC unroll 32
  for (uint32_t lane = 0; lane < kLanes; ++lane) function(lane);
}

/// The lanes in which a predicate holds.
inline LaneMask ballot(const Row& predicate) {
  LaneMask lanes = 0;
  for (uint32_t lane = 0; lane < kLanes; ++lane) lanes |= (predicate[lane] & 1) << lane;
  return lanes;
}

}  // namespace salicon::gpusim
