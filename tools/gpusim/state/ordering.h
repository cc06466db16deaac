// Which of a kernel's accesses are sure to come before which: those of one thread, those on either
// side of a barrier, and those that fences and atomics hand from one thread to another.
#pragma once

#include <array>
#include <cstdint>

#include "tools/gpusim/state/handoffs.h"

namespace salicon::gpusim {

/// The order as one running block knows it. A warp barrier counts for its whole warp.
class Ordering {
 public:
  /// `releases` are the whole grid's.
  explicit Ordering(Releases& releases) : acrossBlocks_(releases) {}

  uint32_t block() const { return block_; }
  Viewpoint viewpoint(uint32_t warp) const {
    return {block_, warp, clock_, barrier_, warpBarriers_[warp]};
  }

  void startBlock(uint64_t index);
  void passBarrier();
  void passWarpBarrier(uint32_t warp) { warpBarriers_[warp] = ++clock_; }
  void releaseFence(uint32_t warp, Scope scope);
  void acquireFence(uint32_t warp, Scope scope) { tell(&Handoffs::acquireFence, warp, scope); }
  void atomicRead(uint32_t warp, Scope scope, const void* address) {
    tell(&Handoffs::atomicRead, warp, scope, address);
  }
  void atomicWrite(uint32_t warp, Scope scope, const void* address) {
    tell(&Handoffs::atomicWrite, warp, scope, address);
  }

  /// The handoffs that could order an earlier access before this block's.
  const Handoffs& handoffsFrom(Stamp earlier) const {
    return earlier.block == block_ ? withinBlock_ : acrossBlocks_;
  }

 private:
  /// What has the device's scope has the block's too.
  void tell(auto event, uint32_t warp, Scope scope, auto... arguments) {
    (withinBlock_.*event)(viewpoint(warp), arguments...);
    if (scope == Scope::Device) (acrossBlocks_.*event)(viewpoint(warp), arguments...);
  }

  uint32_t block_ = 0;
  uint32_t clock_ = 0;
  uint32_t barrier_ = 0;
  std::array<uint32_t, kLanes> warpBarriers_{};
  Releases ownReleases_;
  Handoffs withinBlock_{ownReleases_};
  Handoffs acrossBlocks_;
};

}  // namespace salicon::gpusim
