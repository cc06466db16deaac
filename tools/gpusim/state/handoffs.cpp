#include "tools/gpusim/state/handoffs.h"

#include <algorithm>

namespace salicon::gpusim {
namespace {

void include(const Fenced& more, Fenced& fenced) {
  for (uint32_t warp = 0; warp < kLanes; ++warp) fenced[warp] = std::max(fenced[warp], more[warp]);
}

}  // namespace

void Handoffs::startBlock() {
  fences_.clear();
  fencedBeforeBarrier_ = {};
  observations_.clear();
}

void Handoffs::passBarrier() {
  for (const Fence& fence : fences_) include(fence.fenced, fencedBeforeBarrier_);
  fences_.clear();
}

/// A fence covers its own warp's accesses, and those of the others that a barrier put before it.
void Handoffs::releaseFence(const Viewpoint& view) {
  Fence& fence = fences_.emplace_back(Fence{view.warp, view.clock});
  for (uint32_t warp = 0; warp < view.agents.warps; ++warp) {
    fence.fenced[warp] = warp == view.warp ? view.clock : view.orderedUntil(warp);
  }
}

void Handoffs::acquireFence(const Viewpoint& view) {
  for (Observation& observation : observations_) {
    uint32_t& first = observation.fences[view.warp];
    if (first == 0 && view.followsWarp(observation.warp, observation.clock)) first = view.clock;
  }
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
  Fenced fenced = fencedBeforeBarrier_;
  // A warp's later fence covers all that its earlier ones do.
  std::array<bool, kLanes> isIncluded{};
  for (size_t index = fences_.size(); index-- > 0;) {
    const Fence& fence = fences_[index];
    if (isIncluded[fence.warp] || !view.followsWarp(fence.warp, fence.clock)) continue;
    isIncluded[fence.warp] = true;
    include(fence.fenced, fenced);
  }
  if (fenced == Fenced{}) return;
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
  return std::any_of(observations_.rbegin(), observations_.rend(), [&](const Observation& seen) {
    for (uint32_t warp = 0; warp < view.agents.warps; ++warp) {
      const uint32_t fence = seen.fences[warp];
      if (fence != 0 && view.followsWarp(warp, fence)) return covers(seen, earlier);
    }
    return false;
  });
}

bool Handoffs::hasObserved(const Viewpoint& view, Stamp earlier) const {
  return std::ranges::any_of(observations_, [&](const Observation& observation) {
    return view.followsWarp(observation.warp, observation.clock) && covers(observation, earlier);
  });
}

}  // namespace salicon::gpusim
