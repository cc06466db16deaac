#include "tools/gpusim/state/handoffs.h"

#include <algorithm>

namespace salicon::gpusim {

void Handoffs::startBlock() {
  hasFenced_ = false;
  fences_ = {};
  fencedBeforeBarrier_ = {};
  observations_.clear();
}

void Handoffs::passBarrier() {
  for (uint32_t warp = 0; hasFenced_ && warp < fences_.size(); ++warp) {
    addFence(warp, fencedBeforeBarrier_);
  }
}

void Handoffs::releaseFence(const Viewpoint& view) {
  hasFenced_ = true;
  fences_[view.warp] = {view.clock, view.blockBarrier};
}

void Handoffs::acquireFence(const Viewpoint& view) {
  for (Observation& observation : observations_) {
    if (!observation.precedes(view)) continue;
    if (observation.fencedWarps == 0) observation.firstFence = view.clock;
    observation.fencedWarps |= 1U << view.warp;
  }
}

/// A fence covers its own warp's accesses, and those of the others that a barrier put before it.
void Handoffs::addFence(uint32_t warp, Fenced& fenced) const {
  for (uint32_t& clock : fenced) clock = std::max(clock, fences_[warp].barrierBefore);
  fenced[warp] = std::max(fenced[warp], fences_[warp].clock);
}

void Handoffs::atomicRead(const Viewpoint& view, const void* address) {
  const std::lock_guard lock(releases_.mutex);
  const auto found = releases_.addresses.find(address);
  if (found == releases_.addresses.end()) return;
  const Releases::Address& left = found->second;
  if (!observations_.empty()) {
    const Observation& latest = observations_.back();
    if (latest.address == &left && latest.count == left.count && latest.warp == view.warp) return;
  }
  observations_.push_back({&left, left.count, view.warp, view.clock});
}

void Handoffs::atomicWrite(const Viewpoint& view, const void* address) {
  if (!hasFenced_) return;
  Fenced fenced = fencedBeforeBarrier_;
  addFence(view.warp, fenced);
  const std::lock_guard lock(releases_.mutex);
  Releases::Address& left = releases_.addresses[address];
  const auto [first, end] = left.ofBlock.equal_range(view.block);
  if (std::any_of(first, end, [&](const auto& old) { return old.second.fenced == fenced; })) return;
  left.ofBlock.insert({view.block, {left.count++, fenced}});
}

bool Handoffs::covers(const Observation& observation, Stamp earlier) const {
  const std::lock_guard lock(releases_.mutex);
  const auto [first, end] = observation.address->ofBlock.equal_range(earlier.block);
  return std::any_of(first, end, [&](const auto& entry) {
    const auto& [position, fenced] = entry.second;
    return position < observation.count && earlier.clock < fenced[earlier.thread / kLanes];
  });
}

bool Handoffs::hasAcquired(const Viewpoint& view, Stamp earlier) const {
  return std::ranges::any_of(observations_, [&](const Observation& observation) {
    const bool followsFence =
        (observation.fencedWarps >> view.warp & 1) != 0 ||
        (observation.fencedWarps != 0 && observation.firstFence < view.blockBarrier);
    return followsFence && covers(observation, earlier);
  });
}

bool Handoffs::hasObserved(const Viewpoint& view, Stamp earlier) const {
  return std::ranges::any_of(observations_, [&](const Observation& observation) {
    return observation.precedes(view) && covers(observation, earlier);
  });
}

}  // namespace salicon::gpusim
