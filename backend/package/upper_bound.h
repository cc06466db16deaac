#pragma once

#include "ir/graph/graph.h"

namespace salicon {

/// An upper bound on the extent that is known when a run starts. With `count` computed from data,
/// that of `min(count, length) + 1` is `length + 1`, or less if the bounds of `count` allow.
Expr upperBoundOf(const Graph& graph, Expr extent);

}  // namespace salicon
