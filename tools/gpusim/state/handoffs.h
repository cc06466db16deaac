// Release and acquire: how fences and atomics hand accesses from one thread to another.
//
//     writer:  store; release fence; atomic write to X
//     reader:  atomic read of X; acquire fence; load
//
// A barrier may stand between any two of those steps, which are then different threads'.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tools/gpusim/state/stamp.h"

namespace salicon::gpusim {

/// For each warp of a block, the clock before which a fence covers its accesses.
using Fenced = std::array<uint32_t, kLanes>;

/// What atomics have left at each address for later ones to pick up.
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

/// What one running block has released and acquired within one scope. A fence counts for its whole
/// warp.
class Handoffs {
 public:
  /// All the blocks of the scope share `releases`.
  explicit Handoffs(Releases& releases) : releases_(releases) {}

  void startBlock();
  void passBarrier();
  void releaseFence(const Viewpoint& view);
  void acquireFence(const Viewpoint& view);
  void atomicRead(const Viewpoint& view, const void* address);
  void atomicWrite(const Viewpoint& view, const void* address);

  bool hasAcquired(const Viewpoint& view, Stamp earlier) const;
  /// Whether an acquire fence is all that `hasAcquired` lacks.
  bool hasObserved(const Viewpoint& view, Stamp earlier) const;

 private:
  struct Fence {
    uint32_t warp;
    uint32_t clock;
    Fenced fenced;
  };
  /// An atomic read, which saw the first `count` releases at its address.
  struct Observation {
    const Releases::Address* address;
    size_t count;
    uint32_t warp;
    uint32_t clock;
    /// For each warp, the time of its first acquire fence after this, or 0.
    std::array<uint32_t, kLanes> fences{};
  };

  bool covers(const Observation& observation, Stamp earlier) const;

  Releases& releases_;
  /// The release fences since the block's last barrier, and what those before it covered.
  std::vector<Fence> fences_;
  Fenced fencedBeforeBarrier_{};
  std::vector<Observation> observations_;
};

}  // namespace salicon::gpusim
