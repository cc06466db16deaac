#pragma once

#include "ir/plan/group.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Partitions the work into kernels, in an order of execution. A Map is computed in one group, and
/// once an element; views are repeated in every group that reads through them. An If, a Loop or a
/// BindDim is the anchor of a group that is no kernel, and has only sources and results besides.
std::vector<Group> fuse(const Graph& graph);

/// Makes small groups stages of the one that first reads their results, if some kernel of the graph
/// takes stages. A matmul takes the norms of its rows, and the other matmuls of those rows. An
/// attention takes the work on its queries, and the appending of a key and a value. A small group
/// of Maps takes Maps.
std::vector<Group> mergeLaunches(const Graph& graph, std::vector<Group> groups);

/// An order of execution in which less is alive at once, or the given one if none is clearly
/// better. No group crosses a BindDim, nor the copies that replace the graph's inputs.
std::vector<Group> orderGroups(const Graph& graph, std::vector<Group> groups);

}  // namespace salicon
