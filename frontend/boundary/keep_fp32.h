#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon::frontend {

/// The same graph, with `keepsFp32` set on the nodes whose names match a pattern, in its bodies
/// too. Throws Error for a pattern that matches none.
Graph keepInFp32(const Graph& graph, const std::vector<std::string>& patterns);

}  // namespace salicon::frontend
