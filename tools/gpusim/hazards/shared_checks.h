#pragma once

#include <vector>

#include "tools/gpusim/hazards/history.h"
#include "tools/gpusim/state/access.h"

namespace salicon::gpusim {

/// Finds races in a block's shared memory, and reads of what nobody has written.
///
/// Between two barriers most bytes are only read, or are written once, and cannot race. Masks of
/// bytes tell that cheaply, and such accesses only wait in a list. They enter the histories if a
/// later one clashes with the masks, and are otherwise dropped at the barrier.
class SharedChecks {
 public:
  static constexpr uint32_t kMaskBytes = 16;

  explicit SharedChecks(uint32_t bytes);

  void startBlock();
  void passBarrier();
  void check(Warp& warp, const Access& access, LaneMask lanes, const HostPointers& pointers);
  /// The data of a `cp.async` arrives. Its start was a write that left the bytes unwritten.
  void land(const Warp& warp, const PendingCopy& copy, LaneMask lanes);

  /// Whether all of the aligned 16 bytes at `offset` hold a value.
  bool isWritten(uint32_t offset) const { return unwritten_[offset / kMaskBytes] == 0; }
  /// Up to 16 aligned bytes get a value from a copy that AsyncChecks answers for from here on.
  void overwrite(uint32_t offset, uint32_t bytes) {
    const uint32_t index = offset / kMaskBytes;
    const uint32_t bits = ((1U << bytes) - 1) << offset % kMaskBytes;
    unwritten_[index] &= ~bits;
    if (((readSinceBarrier_[index] | writtenSinceBarrier_[index]) & bits) == 0) return;
    readSinceBarrier_[index] &= ~bits;
    writtenSinceBarrier_[index] &= ~bits;
    forget(offset, bytes);
  }

 private:
  /// A bit for each of 16 bytes.
  using Masks = std::vector<uint16_t>;

  struct Deferred {
    /// Leaves the offsets unset.
    Deferred(const Viewpoint& from, LaneMask ofLanes, uint32_t size, bool isWrite, Scope within)
        : view(from), lanes(ofLanes), bytes(size), writes(isWrite), scope(within) {}

    Row offsets;
    Viewpoint view;
    LaneMask lanes;
    uint32_t bytes;
    bool writes;
    Scope scope;
  };

  const Deferred& defer(const Warp& warp, LaneMask lanes, const HostPointers& pointers,
                        uint32_t bytes, bool writes, Scope scope);
  /// Each says whether the access needs a closer look.
  bool markRead(const Deferred& read);
  bool markWrite(const Deferred& write, bool lands);
  void checkWritten(Warp& warp, const Access& access, const Deferred& read) const;
  void recordDeferred();
  void forget(uint32_t offset, uint32_t bytes);

  std::span<History> historiesOf(uint32_t offset, uint32_t bytes) {
    return pages_[offset / HistoryPage::kBytes].of(offset, bytes);
  }

  Masks unwritten_;
  Masks readSinceBarrier_;
  Masks writtenSinceBarrier_;
  std::vector<Deferred> deferred_;
  std::vector<HistoryPage> pages_;
};

}  // namespace salicon::gpusim
