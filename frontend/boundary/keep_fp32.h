#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon::frontend {

/// Sets `keepsFp32` on the nodes whose names match a pattern, in bodies too. Throws Error for a
/// pattern that matches none in any of the graphs.
void keepInFp32(const std::vector<Graph*>& graphs, const std::vector<std::string>& patterns);

}  // namespace salicon::frontend
