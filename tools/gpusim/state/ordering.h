// Which of a kernel's accesses are sure to come before which: those of one thread, those on either
// side of a barrier or an mbarrier's phase, and those that fences and atomics hand from one thread
// to another.
#pragma once

#include <array>
#include <cstdint>

#include "tools/gpusim/state/handoffs.h"
#include "tools/gpusim/state/vector_clock.h"

namespace salicon::gpusim {

/// The order as one running block knows it. Whatever synchronises counts for its whole warp.
///
/// A barrier of the whole block is one number here. All else goes through vector clocks, which stay
/// empty in a kernel that has no other barriers.
class Ordering {
 public:
  /// `releases` are the whole grid's, and `clock` is the cluster's.
  Ordering(Releases& releases, uint32_t& clock, Agents agents)
      : agents_(agents), clock_(clock), acrossBlocks_(releases) {}

  const Agents& agents() const { return agents_; }
  uint32_t block() const { return block_; }
  Viewpoint viewpoint(uint32_t warp) const {
    return {block_, warp, clock_, barrier_, warpBarriers_[warp], agents_, &known_[warp].ordered};
  }
  Event now(Role role, uint32_t index) const { return {agents_.of(role, index), clock_}; }
  /// A time after every event so far.
  uint32_t tick() { return ++clock_; }

  const Knowledge& knownTo(uint32_t warp) const { return known_[warp]; }
  bool follows(uint32_t warp, Event event) const;
  /// The same, for an access that another block of the cluster made.
  bool followsPeer(uint32_t warp, Stamp earlier) const;

  void startBlock(uint64_t index);
  void passBarrier();
  void passWarpBarrier(uint32_t warp) { warpBarriers_[warp] = tick(); }

  void release(uint32_t warp, Knowledge& into);
  /// Hands over only what the warp's fences have released.
  void releaseFenced(uint32_t warp, Knowledge& into) const { into.join(fenced_[warp]); }
  void acquire(uint32_t warp, const Knowledge& from) { learning(warp).join(from); }
  /// The warp has waited for what `agent` started before `clock`.
  void complete(uint32_t warp, uint32_t agent, uint32_t clock) {
    learning(warp).ordered.raise(agent, clock);
  }
  void followEarlierGrids(uint32_t warp) { learning(warp).followsEarlierGrids = true; }

  void proxyFence(uint32_t warp) { addOrdered(warp, learning(warp).proxied); }
  void initializationFence(uint32_t warp);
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
  Knowledge& learning(uint32_t warp) {
    warpsKnowAlike_ = false;
    return known_[warp];
  }
  /// Adds all that comes before the warp's next instruction.
  void addOrdered(uint32_t warp, VectorClock& into);

  Agents agents_;
  uint32_t& clock_;
  uint32_t block_ = 0;
  uint32_t barrier_ = 0;
  std::array<uint32_t, kLanes> warpBarriers_{};
  std::array<Knowledge, kLanes> known_;
  std::array<Knowledge, kLanes> fenced_;
  bool warpsKnowAlike_ = true;
  Releases ownReleases_;
  Handoffs withinBlock_{ownReleases_};
  Handoffs acrossBlocks_;
};

}  // namespace salicon::gpusim
