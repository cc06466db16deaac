#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace salicon {

/// An input or an output, as a library's caller sees it.
struct Port {
  std::string name;
  TensorType type;
  bool isInput = false;
};

/// The inputs, then the outputs.
std::vector<Port> portsOf(const Graph& graph);

/// The size of all the ports, with every dimension at its upper bound.
int64_t portBytes(const Graph& graph);

/// "1x3x224x224 f32", followed by the bounds of any dimensions: ", batch=1..8".
std::string describeType(const Port& port);

}  // namespace salicon
