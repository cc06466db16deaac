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

struct Caller;

/// The graph that a stream's work is going into.
struct Capture : Graph {
  CUstreamCaptureMode mode;
  const Caller* owner;
  /// A call has broken a rule of capture, so it will give no graph.
  bool isInvalid = false;
};

/// Bytes on their way to pageable host memory. They land when the host has waited for `after`.
struct Arrival {
  Progress after;
  std::byte* to;
  std::vector<std::byte> bytes;
};

struct ExecutableGraph : Graph {
  CUgraph original;
  Progress latestLaunch;
};

}  // namespace salicon::gpusim
