#pragma once

#include "runtime/cuda/chain.h"
#include "runtime/cuda/control.h"
#include "runtime/cuda/launcher.h"

/// One of the CUDA graphs, which has the chain's links from `first` up to `end`.
typedef struct Segment {
  CUgraph graph;
  CUgraphExec executable;
  size_t first;
  size_t end;
} Segment;

/// A link's node, as its executable graph has it.
typedef struct Node {
  CUgraphNode handle;
  Segment* segment;
  bool isEnabled;
  /// A kernel's. Its arrays are the node's own.
  Launch launch;
  /// A decision's.
  ControlArguments arguments;
  Conditions conditions;
} Node;

/// An entry's chain, built. Kernels start with null pointers, so a run must set each one or switch
/// it off before it launches their graph.
typedef struct Graphs {
  Chain chain;
  /// One for each link.
  Node* nodes;
  Segment* segments;
  size_t segmentCount;
} Graphs;

/// Uploads them on `stream`, and waits for that. `graphs` must be destroyed, even if this fails.
CUresult graphsCreate(const Device* device, Launcher* launcher, Captures* captures,
                      const SaliconEntry* entry, CUstream stream, Graphs* graphs);
void graphsDestroy(const Device* device, Graphs* graphs);
