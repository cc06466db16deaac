#pragma once

#include "ir/graph/graph.h"

namespace salicon {

/// Takes the last layer of a training step, its cross-entropy and the gradients of both a few
/// tokens at a time, where the logits are large and nothing else reads them. No work is repeated.
Graph sliceLogits(const Graph& step);

}  // namespace salicon
