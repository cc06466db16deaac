#pragma once

#include "ir/plan/group.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Partitions the work into kernels, in an order of execution. A Map is computed in one group, and
/// once an element; views are repeated in every group that reads through them. An If, a Loop or a
/// BindDim is the anchor of a group that is no kernel, and has only sources and results besides.
std::vector<Group> fuse(const Graph& graph);

/// An order of execution in which less is alive at once, or the given one if none is clearly
/// better. No group crosses a BindDim, nor the copies that replace the graph's inputs.
std::vector<Group> orderGroups(const Graph& graph, std::vector<Group> groups);

}  // namespace salicon
