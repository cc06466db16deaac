#pragma once

#include "ir/graph/graph.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Takes out of a Loop the matmuls with weights, or the parts of them, that depend on no carried
/// value. Each is done for all iterations at once, so that its weights are read once.
Graph hoistFromLoops(const Graph& graph);

/// Packs before a Loop the operands that are not constant, but are the same in all its iterations.
Graph hoistPacking(const Graph& graph);

/// Where a Loop adds up matmuls, has it stack their operands, and does each sum as one matmul
/// afterwards. Its other matmuls that no later iteration waits for follow it too.
Graph sinkFromLoops(const Graph& graph);

/// Drops the results of Ifs and Loops that nothing reads, the loop state that only they needed, and
/// unused captures. It enters bodies itself.
Graph pruneControlFlow(const Graph& graph);

}  // namespace salicon
