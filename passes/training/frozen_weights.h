#pragma once

#include <set>
#include <string>

#include "ir/graph/graph.h"

namespace salicon {

/// Marks as frozen (see Materialize) the large weights of the matmuls that a gradient passes
/// through on its way to these variables. Each would otherwise be packed for both directions.
Graph freezeWeights(const Graph& graph, const std::set<std::string>& trained);

}  // namespace salicon
