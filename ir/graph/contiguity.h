#pragma once

#include "ir/graph/graph.h"

// A forecast of layouts, for choices that are made before values have theirs. It is exact for views
// of an input. A computed value is taken to lie as the kernel that computes it would write it.
namespace salicon {

/// Whether the elements at `position` are neighbours in memory as `symbol` counts up.
bool liesAlong(Value value, Coordinates position, Expr symbol);

/// The same for one of its axes.
bool liesAlong(Value value, int axis);

}  // namespace salicon
