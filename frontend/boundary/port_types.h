#pragma once

#include "frontend/boundary/import_options.h"
#include "ir/graph/graph.h"

namespace salicon::frontend {

/// Gives the floating-point inputs and outputs that `--io-type` names their types. The graph
/// computes as it did, between casts. Both halves of state change if either is named, unless
/// several graphs share it. Refuses a pattern that matches no such tensor.
void retypePorts(const std::vector<Graph*>& graphs, const ImportOptions& options);

}  // namespace salicon::frontend
