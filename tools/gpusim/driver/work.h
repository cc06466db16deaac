// What a stream carries, and what a graph keeps for later.
#pragma once

#include <cuda.h>

#include <functional>
#include <vector>

#include "tools/gpusim/driver/streams.h"

namespace salicon::gpusim {

struct Driver;

/// Does a launch, a copy or a fill, whose arguments were checked when it was made.
using Work = std::function<void(Driver&, CUstream)>;

/// A launch with the values that its arguments have now.
Work prepareLaunch(const Driver& driver, const CUDA_KERNEL_NODE_PARAMS& launch);

/// A graph is a chain here: each node comes after the one before.
struct Graph {
  struct Node {
    CUgraphNode handle;
    Work work;
    bool isKernel = false;
    bool isEnabled = true;
  };
  std::vector<Node> nodes;
};

struct ExecutableGraph : Graph {
  CUgraph original;
  Progress latestLaunch;
};

}  // namespace salicon::gpusim
