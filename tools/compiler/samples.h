#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

/// Cuts `--calibrate`'s arrays into runs. Each run has a tensor for each of the graph's inputs that
/// is no state. An array's first axis is the input's own batch, or else one that the input lacks.
std::vector<std::vector<Tensor>> runsOver(const std::map<std::string, Tensor>& arrays,
                                          const Graph& graph);

}  // namespace salicon
