#pragma once

#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

/// Runs the warps of a cluster's blocks in turn, each as far as it can go, until all have exited.
/// Throws a deadlock that says who waits for what.
void runCluster(Cluster& cluster);

}  // namespace salicon::gpusim
