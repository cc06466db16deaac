#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace salicon {

/// Computes `value` a second time for its readers after `pause`, so that it need not be kept until
/// then. It starts from values that are kept anyway, or that are much smaller. Nothing if no reader
/// comes that late, or if too much would have to be repeated.
std::optional<Graph> recompute(const Graph& graph, Value value, Value pause);

}  // namespace salicon
