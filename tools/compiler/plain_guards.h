#pragma once

#include "ir/graph/graph.h"

namespace salicon {

/// A network that halves a side and doubles it again has a guard at each skip connection. Where
/// those of one dimension only admit evenly spaced values, each then says so: "height must be a
/// multiple of 32". The conditions stay as they are.
Graph withPlainGuards(Graph graph);

}  // namespace salicon
