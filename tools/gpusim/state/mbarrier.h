#pragma once

#include <cstdint>

#include "tools/gpusim/state/vector_clock.h"

namespace salicon::gpusim {

/// An mbarrier. Its eight bytes of shared memory hold only its position in the block's list.
struct MBarrier {
  /// The limit of the count of arrivals, and of the bytes that are outstanding either way.
  static constexpr int64_t kLimit = (1 << 20) - 1;

  uint32_t offset = 0;
  uint32_t index = 0;
  Event initialization;
  int64_t expectedArrivals = 0;
  int64_t pendingArrivals = 0;
  int64_t pendingBytes = 0;
  uint32_t phase = 0;
  /// Whether some thread has seen the phase before this one complete.
  bool isObserved = true;
  Knowledge gathering;  ///< What arrivals and copies have released so far.
  Knowledge completed;  ///< The same, as it was when the latest phase completed.
};

}  // namespace salicon::gpusim
