#pragma once

#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

/// Runs until every lane has exited or waits for another warp. Says whether any lane ran.
bool runWarp(Warp& warp);

/// For when no warp can run: fails the waits that may time out, and runs the lanes that were held
/// back so as to reconverge with waiting ones.
void timeOut(Warp& warp);

/// Lets the lanes that wait at a barrier of the block, or for their warpgroup, go on.
void leaveBarrier(Warp& warp);

}  // namespace salicon::gpusim
