// The happens-before order within a cluster. Its blocks share one clock, which ticks whenever a
// warp synchronises, so an event is just an agent and a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace salicon::gpusim {

/// What an agent stands for. What is asynchronous is not the doing of the warp that started it.
enum class Role : uint8_t {
  Warp,
  Initializations,  ///< A warp's `mbarrier.init`s, which a fence can release on their own.
  BulkStores,       ///< A warp's bulk copies out of shared memory.
  Multiplies,       ///< The `wgmma`s of the warpgroup that starts with a warp.
  MBarrier,         ///< The copies that complete on one mbarrier.
};

/// Numbers a cluster's agents densely, as one of its blocks sees them.
struct Agents {
  uint32_t blocks;
  uint32_t rank;
  uint32_t warps;  ///< In each block.

  /// `index` is of a warp or an mbarrier in this block.
  uint32_t of(Role role, uint32_t index) const {
    return (static_cast<uint32_t>(role) * warps + index) * blocks + rank;
  }
  uint32_t rankOf(uint32_t agent) const { return agent % blocks; }
  Role roleOf(uint32_t agent) const {
    return static_cast<Role>(
        std::min(agent / blocks / warps, static_cast<uint32_t>(Role::MBarrier)));
  }
  uint32_t indexOf(uint32_t agent) const {
    return agent / blocks - static_cast<uint32_t>(roleOf(agent)) * warps;
  }
};

struct Event {
  uint32_t agent = 0;
  uint32_t clock = 0;  ///< 0 for no event.

  bool operator==(const Event&) const = default;
};

/// For each agent, the time before which its events are covered.
class VectorClock {
 public:
  uint32_t operator[](uint32_t agent) const { return agent < clocks_.size() ? clocks_[agent] : 0; }
  bool covers(Event event) const { return event.clock < (*this)[event.agent] || event.clock == 0; }

  void clear() { clocks_.clear(); }
  void raise(uint32_t agent, uint32_t clock) {
    if (agent >= clocks_.size()) clocks_.resize(agent + 1);
    clocks_[agent] = std::max(clocks_[agent], clock);
  }
  void join(const VectorClock& other) {
    if (other.clocks_.size() > clocks_.size()) clocks_.resize(other.clocks_.size());
    for (size_t agent = 0; agent < other.clocks_.size(); ++agent) {
      clocks_[agent] = std::max(clocks_[agent], other.clocks_[agent]);
    }
  }

 private:
  std::vector<uint32_t> clocks_;
};

/// What a release hands over and an acquire takes.
struct Knowledge {
  VectorClock ordered;
  /// The part of that which has also passed a `fence.proxy.async`.
  VectorClock proxied;
  /// Whether a `griddepcontrol.wait` came before.
  bool followsEarlierGrids = false;

  void clear() {
    ordered.clear();
    proxied.clear();
    followsEarlierGrids = false;
  }
  void join(const Knowledge& other) {
    ordered.join(other.ordered);
    proxied.join(other.proxied);
    followsEarlierGrids |= other.followsEarlierGrids;
  }
};

}  // namespace salicon::gpusim
