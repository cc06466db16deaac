#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tools/gpusim/hazards/history.h"
#include "tools/gpusim/state/access.h"
#include "tools/gpusim/state/buffers.h"
#include "tools/gpusim/state/device_memory.h"

namespace salicon::gpusim {

/// The histories of the global memory that a grid has touched, for all its host threads.
struct GlobalHistories {
  /// Pages that a grid touches after this many entries go unchecked for races.
  static constexpr size_t kMostEntries = (size_t{1} << 30) / sizeof(History);

  struct Shard {
    std::mutex mutex;
    std::unordered_map<uint64_t, HistoryPage> pages;
  };

  std::array<Shard, 61> shards;
  std::atomic<size_t> entries = 0;
};

/// Finds races in global memory, reads of what nobody has written, and accesses that leave the
/// planned buffers. Each host thread has its own.
class GlobalChecks {
 public:
  GlobalChecks(const Buffers& buffers, GlobalHistories& histories);

  void check(Warp& warp, const Access& access, LaneMask lanes, const HostPointers& pointers,
             const Allocation& allocation);

  /// For each buffer, what was read and then what was written.
  const std::vector<Touch>& touched() const { return touched_; }

 private:
  const Buffer* touch(Range range, bool writes);
  void record(Warp& warp, const Access& access, LaneMask lanes, const HostPointers& pointers,
              const Allocation& allocation, bool mayRace);

  const Buffers& buffers_;
  GlobalHistories& histories_;
  std::vector<Touch> touched_;
};

}  // namespace salicon::gpusim
