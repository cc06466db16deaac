#pragma once

#include <vector>

#include "ir/plan/plan.h"

namespace salicon {

/// An order of execution in which less is alive at once, or the given one if none is clearly
/// better. No group crosses a BindDim, nor the copies that replace the graph's inputs.
std::vector<Group> orderGroups(const Graph& graph, std::vector<Group> groups);

}  // namespace salicon
