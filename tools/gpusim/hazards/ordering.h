// Which of a kernel's accesses are sure to come before which: those of one thread, those on either
// side of a barrier, and those that a fence and a pair of atomics hand from one thread to another.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tools/gpusim/kernel.h"

namespace salicon::gpusim {

/// Who made an access, and when. A block's clock ticks at each barrier and fence, and is never 0.
struct Stamp {
  static constexpr uint32_t kBlocks = 1 << 24;  ///< Numbers wrap round at this.

  uint64_t clock : 29 = 0;
  uint64_t isAtomic : 1 = 0;
  uint64_t thread : 10 = 0;
  uint64_t block : 24 = 0;
};

/// What the barriers have ordered for one warp, at one moment.
struct Viewpoint {
  uint32_t block;
  uint32_t warp;
  uint32_t clock;
  uint32_t blockBarrier;  ///< The clock when the latest ended.
  uint32_t warpBarrier;

  Stamp stamp(uint32_t lane, bool isAtomic) const {
    return {clock, isAtomic, warp * kLanes + lane, block};
  }

  bool follows(Stamp earlier, uint32_t lane) const {
    if (earlier.block != block) return earlier.clock == 0;
    return earlier.clock < blockBarrier ||
           (earlier.thread / kLanes == warp &&
            (earlier.thread % kLanes == lane || earlier.clock < warpBarrier));
  }
};

/// For each warp of a block, the clock before which a fence covers its accesses.
using Fenced = std::array<uint32_t, kLanes>;

/// What atomics have left at each address for later ones to pick up, over a whole grid.
struct Releases {
  struct Release {
    size_t position;  ///< Among those at its address.
    Fenced fenced;
  };
  struct Address {
    size_t count = 0;
    std::unordered_multimap<uint32_t, Release> ofBlock;
  };

  std::mutex mutex;
  std::unordered_map<const void*, Address> addresses;
};

/// The order as one running block knows it. A fence or a warp barrier counts for its whole warp.
class Ordering {
 public:
  explicit Ordering(Releases& releases) : releases_(releases) {}

  uint32_t block() const { return block_; }
  Viewpoint viewpoint(uint32_t warp) const {
    return {block_, warp, clock_, barrier_, warps_[warp].barrier};
  }

  void startBlock(uint64_t index);
  void passBarrier();
  void passWarpBarrier(uint32_t warp) { warps_[warp].barrier = ++clock_; }
  void fence(uint32_t warp);

  /// An atomic read picks up what was left at its address, and an atomic write leaves all that the
  /// fences before it cover.
  void acquire(uint32_t warp, const void* address);
  void release(uint32_t warp, const void* address);
  bool hasAcquired(uint32_t warp, Stamp earlier) const;

 private:
  struct WarpClocks {
    uint32_t barrier = 0;
    uint32_t fence = 0;
    uint32_t barrierBeforeFence = 0;
  };
  struct Acquisition {
    const Releases::Address* address;
    size_t count;
    uint32_t warp;
    uint32_t clock;
  };

  void addFence(uint32_t warp, Fenced& fenced) const;

  Releases& releases_;
  uint32_t block_ = 0;
  uint32_t clock_ = 0;
  uint32_t barrier_ = 0;
  bool hasFenced_ = false;
  std::array<WarpClocks, kLanes> warps_{};
  Fenced fencedBeforeBarrier_{};
  std::vector<Acquisition> acquisitions_;
};

}  // namespace salicon::gpusim
