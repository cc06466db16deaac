#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "tools/gpusim/state/access.h"

namespace salicon::gpusim {

/// A bulk copy's or a `wgmma`'s access to chunks of shared memory.
struct AsyncAccess {
  /// The warp that starts it, or all four of a warpgroup. They may be in another block.
  std::span<const Warp> warps;
  const Instruction& instruction;
  uint32_t lane;
  Event event;
  std::span<const uint32_t> offsets;
};

/// Finds what is not ordered with the asynchronous accesses to a block's shared memory. Those
/// outlast barriers, so each chunk's latest accesses are kept as events. SharedChecks finds the
/// races among loads and stores.
class AsyncChecks {
 public:
  /// `block` is the one whose memory this is.
  explicit AsyncChecks(const Block& block) : block_(block) {}

  void startBlock();
  /// A load, a store, an atomic or the start of a `cp.async`.
  void check(const Warp& warp, const Access& access, LaneMask lanes, const HostPointers& pointers);
  /// The data of a `cp.async` arrives, for its warp or for whoever waits on an mbarrier.
  void land(const PendingCopy& copy, LaneMask lanes, Event event);
  void read(const AsyncAccess& access);
  void write(const AsyncAccess& access);

  /// Another block of the cluster reaches into this one, which must not exit before `event`.
  void visit(const Warp& warp, const Instruction& instruction, uint32_t lane, Event event);
  /// To be called once the whole cluster has ended.
  void checkVisits() const;

 private:
  struct Chunk {
    Event copy;   ///< The latest write that completes on an mbarrier.
    Event store;  ///< The latest write through the generic proxy.
    std::array<Event, 3> reads;
    uint16_t copiedBytes = 0;  ///< A bit for each that `copy` wrote.

    void addRead(Event read);
  };
  struct Visit {
    const Warp* warp;
    const Instruction* instruction;
    uint32_t lane;
    Event event;
  };

  void report(const AsyncAccess& access, const char* hazard, const char* direction, uint32_t offset,
              const std::string& cause) const;
  /// Why an access races with `earlier`, a read or a write.
  std::string unordered(Event earlier, const char* direction) const;

  const Block& block_;
  std::vector<Chunk> chunks_;
  std::map<uint32_t, Visit> visits_;  ///< Each agent's latest.
};

}  // namespace salicon::gpusim
