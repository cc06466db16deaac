#pragma once

#include <cstdint>

#include "tools/gpusim/state/kernel.h"
#include "tools/gpusim/state/vector_clock.h"

namespace salicon::gpusim {

/// Who made an access, and when. A block's clock ticks at each barrier and fence, and is never 0.
struct Stamp {
  static constexpr uint32_t kBlocks = 1 << 24;  ///< Numbers wrap round at this.

  uint64_t clock : 28 = 0;
  uint64_t scopeBits : 2 = 0;
  uint64_t thread : 10 = 0;
  uint64_t block : 24 = 0;

  Scope scope() const { return static_cast<Scope>(scopeBits); }
  uint32_t warp() const { return thread / kLanes; }
  uint32_t time() const { return clock; }
};

/// What the barriers have ordered for one warp, at one moment.
struct Viewpoint {
  uint32_t block;
  uint32_t warp;
  uint32_t clock;
  uint32_t blockBarrier;  ///< The clock when the latest ended.
  uint32_t warpBarrier;
  Agents agents;
  const VectorClock* known;

  /// The time before which barriers have ordered what a warp of this block did.
  uint32_t orderedUntil(uint32_t other) const {
    return std::max(blockBarrier, (*known)[agents.of(Role::Warp, other)]);
  }
  /// Whether this warp comes after what `other` did at `time`, if each counts as one thread.
  bool followsWarp(uint32_t other, uint32_t time) const {
    return other == warp || time < orderedUntil(other);
  }

  Stamp stamp(uint32_t lane, Scope scope) const {
    return {clock, static_cast<uint64_t>(scope), warp * kLanes + lane, block};
  }

  bool follows(Stamp earlier, uint32_t lane) const {
    if (earlier.block != block) return earlier.clock == 0;
    return earlier.clock < blockBarrier ||
           (earlier.thread / kLanes == warp &&
            (earlier.thread % kLanes == lane || earlier.clock < warpBarrier)) ||
           earlier.clock < orderedUntil(earlier.warp());
  }
};

}  // namespace salicon::gpusim
