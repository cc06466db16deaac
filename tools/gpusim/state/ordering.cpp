#include "tools/gpusim/state/ordering.h"

namespace salicon::gpusim {

void Ordering::startBlock(uint64_t index) {
  block_ = index % Stamp::kBlocks;
  barrier_ = ++clock_;
  warpBarriers_ = {};
  ownReleases_.addresses.clear();
  withinBlock_.startBlock();
  acrossBlocks_.startBlock();
}

void Ordering::passBarrier() {
  barrier_ = ++clock_;
  withinBlock_.passBarrier();
  acrossBlocks_.passBarrier();
}

void Ordering::releaseFence(uint32_t warp, Scope scope) {
  ++clock_;
  tell(&Handoffs::releaseFence, warp, scope);
}

}  // namespace salicon::gpusim
