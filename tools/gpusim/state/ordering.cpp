#include "tools/gpusim/state/ordering.h"

#include <span>

namespace salicon::gpusim {

bool Ordering::follows(uint32_t warp, Event event) const {
  if (known_[warp].ordered.covers(event) || event.agent == agents_.of(Role::Warp, warp))
    return true;
  return event.clock < barrier_ && agents_.roleOf(event.agent) == Role::Warp &&
         agents_.rankOf(event.agent) == agents_.rank;
}

bool Ordering::followsPeer(uint32_t warp, Stamp earlier) const {
  Agents peer = agents_;
  peer.rank = earlier.block - (block_ - agents_.rank);
  return peer.rank < peer.blocks &&
         known_[warp].ordered.covers({peer.of(Role::Warp, earlier.warp()), earlier.time()});
}

void Ordering::startBlock(uint64_t index) {
  block_ = index % Stamp::kBlocks;
  barrier_ = tick();
  warpBarriers_ = {};
  for (uint32_t warp = 0; warp < agents_.warps; ++warp) {
    known_[warp].clear();
    fenced_[warp].clear();
  }
  warpsKnowAlike_ = true;
  ownReleases_.addresses.clear();
  withinBlock_.startBlock();
  acrossBlocks_.startBlock();
}

void Ordering::passBarrier() {
  barrier_ = tick();
  withinBlock_.passBarrier();
  acrossBlocks_.passBarrier();
  if (warpsKnowAlike_) return;
  const std::span others = std::span(known_).subspan(1, agents_.warps - 1);
  for (const Knowledge& other : others) known_[0].join(other);
  for (Knowledge& other : others) other = known_[0];
  warpsKnowAlike_ = true;
}

void Ordering::addOrdered(uint32_t warp, VectorClock& into) {
  into.join(known_[warp].ordered);
  for (uint32_t other = agents_.warps; other-- > 0;) {
    into.raise(agents_.of(Role::Warp, other), other == warp ? tick() : barrier_);
  }
}

void Ordering::release(uint32_t warp, Knowledge& into) {
  addOrdered(warp, into.ordered);
  into.proxied.join(known_[warp].proxied);
  into.followsEarlierGrids |= known_[warp].followsEarlierGrids;
}

void Ordering::initializationFence(uint32_t warp) {
  VectorClock ordered;
  addOrdered(warp, ordered);
  for (uint32_t other = 0; other < agents_.warps; ++other) {
    fenced_[warp].ordered.raise(agents_.of(Role::Initializations, other),
                                ordered[agents_.of(Role::Warp, other)]);
  }
}

void Ordering::releaseFence(uint32_t warp, Scope scope) {
  release(warp, fenced_[warp]);
  tell(&Handoffs::releaseFence, warp, scope);
}

}  // namespace salicon::gpusim
