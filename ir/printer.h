#pragma once

#include <string>

#include "ir/graph.h"

namespace salicon {

/// One line a node, such as `%2 = add %0, %1 : 2x3 f32`, then one an output.
std::string toString(const Graph& graph);

/// The operation and its attributes: "add", "concat[axis 1]".
std::string toString(const Op& op);

}  // namespace salicon
