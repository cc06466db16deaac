#include "tools/gpusim/hazards/ordering.h"

#include <algorithm>

namespace salicon::gpusim {

void Ordering::startBlock(uint64_t index) {
  block_ = index % Stamp::kBlocks;
  barrier_ = ++clock_;
  hasFenced_ = false;
  warps_ = {};
  fencedBeforeBarrier_ = {};
  acquisitions_.clear();
}

void Ordering::passBarrier() {
  barrier_ = ++clock_;
  for (uint32_t warp = 0; hasFenced_ && warp < warps_.size(); ++warp) {
    addFence(warp, fencedBeforeBarrier_);
  }
}

void Ordering::fence(uint32_t warp) {
  hasFenced_ = true;
  warps_[warp].fence = ++clock_;
  warps_[warp].barrierBeforeFence = barrier_;
}

/// A fence covers its own warp's accesses, and those of the others that a barrier put before it.
void Ordering::addFence(uint32_t warp, Fenced& fenced) const {
  for (uint32_t& clock : fenced) clock = std::max(clock, warps_[warp].barrierBeforeFence);
  fenced[warp] = std::max(fenced[warp], warps_[warp].fence);
}

void Ordering::acquire(uint32_t warp, const void* address) {
  const std::lock_guard lock(releases_.mutex);
  const auto found = releases_.addresses.find(address);
  if (found == releases_.addresses.end()) return;
  const Releases::Address& left = found->second;
  if (!acquisitions_.empty()) {
    const Acquisition& latest = acquisitions_.back();
    if (latest.address == &left && latest.count == left.count && latest.warp == warp) return;
  }
  acquisitions_.push_back({&left, left.count, warp, clock_});
}

void Ordering::release(uint32_t warp, const void* address) {
  if (!hasFenced_) return;
  Fenced fenced = fencedBeforeBarrier_;
  addFence(warp, fenced);
  const std::lock_guard lock(releases_.mutex);
  Releases::Address& left = releases_.addresses[address];
  const auto [first, end] = left.ofBlock.equal_range(block_);
  if (std::any_of(first, end, [&](const auto& old) { return old.second.fenced == fenced; })) return;
  left.ofBlock.insert({block_, {left.count++, fenced}});
}

bool Ordering::hasAcquired(uint32_t warp, Stamp earlier) const {
  const std::lock_guard lock(releases_.mutex);
  return std::ranges::any_of(acquisitions_, [&](const Acquisition& acquired) {
    if (acquired.warp != warp && acquired.clock >= barrier_) return false;
    const auto [first, end] = acquired.address->ofBlock.equal_range(earlier.block);
    return std::any_of(first, end, [&](const auto& entry) {
      const auto& [position, fenced] = entry.second;
      return position < acquired.count && earlier.clock < fenced[earlier.thread / kLanes];
    });
  });
}

}  // namespace salicon::gpusim
