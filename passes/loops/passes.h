#pragma once

#include "ir/graph/graph.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Drops the results of Ifs and Loops that nothing reads, the loop state that only they needed, and
/// unused captures. It enters bodies itself.
Graph pruneControlFlow(const Graph& graph);

/// Computes only one row of a value, where that is all that its users take of an open extent.
Graph hoistSlices(const Graph& graph);

/// Where an If gives state or a carried value its new value, and nothing else reads the old one,
/// has the If's bodies replace it. It enters bodies itself.
Graph sinkStateUpdates(const Graph& graph);

/// Gives the graph of one sequence a first axis along a run's sequences, if it has slots. See
/// ir/graph/sequences.h.
Graph batchSequences(const Graph& graph);

}  // namespace salicon
