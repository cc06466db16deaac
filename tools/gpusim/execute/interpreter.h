#pragma once

#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

/// Runs until every lane has exited or waits at one of the block's barriers.
void runWarp(Warp& warp);

/// Lets the lanes that wait at a barrier of the block go on.
void leaveBarrier(Warp& warp);

}  // namespace salicon::gpusim
