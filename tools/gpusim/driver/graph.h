#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tools/gpusim/driver/work.h"

namespace salicon::gpusim {

/// A graph is a chain here: each node comes after the one before.
struct Graph {
  struct Node {
    CUgraphNode handle;
    CUgraphNodeType type;
    Work work;
    bool isEnabled = true;
    /// Its edge from the node before.
    bool isProgrammatic = false;

    /// Of a conditional node. The handle is the address of the condition's word.
    CUgraphConditionalHandle condition = 0;
    bool repeats = false;
    /// The body while it can still be added to. The driver hands out this field's address.
    std::shared_ptr<CUgraph> bodyGraph;
    /// A child graph's nodes, or those of a conditional node's body once it is instantiated.
    std::vector<Node> body;
  };
  struct Condition {
    /// What each launch starts it at, if anything.
    std::optional<uint32_t> initial;
    bool hasNode = false;
  };

  std::vector<Node> nodes;
  std::map<CUgraphConditionalHandle, Condition> conditions;
  /// It belongs to a conditional node.
  bool isBody = false;
};

struct Caller;

/// The graph that a stream's work is going into.
struct Capture : Graph {
  CUstreamCaptureMode mode;
  const Caller* owner;
  /// A call has broken a rule of capture, so it will give no graph.
  bool isInvalid = false;
};

/// Its conditions include those of its bodies.
struct ExecutableGraph : Graph {
  CUgraph original;
  Progress latestLaunch;
};

/// Throws unless the kernel may start before its predecessor has ended.
void checkProgrammatic(const Driver& driver, CUfunction kernel);

}  // namespace salicon::gpusim
