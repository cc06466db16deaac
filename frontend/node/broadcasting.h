#pragma once

#include <vector>

#include "ir/graph/builder.h"

// Builder broadcasts only the extents that are always 1. ONNX also broadcasts an open extent, in
// the runs where it is 1. These functions repeat such axes, and leave the rest to Builder.
namespace salicon::frontend {

/// Repeats the axes of `value` that a run may have to broadcast to `shape`, aligned at the end.
Value broadcastInRun(Builder& b, Value value, const Shape& shape);

/// The same for operands that are broadcast together, but for their last `ownAxes` axes. For
/// [n, 3] and [m, 1] the results are [max(n, m), 3] and [max(n, m), 1].
std::vector<Value> broadcastTogetherInRun(Builder& b, std::vector<Value> operands, int ownAxes = 0);

/// Broadcasts a value and a shape together, along every axis.
Value expand(Builder& b, Value value, Shape shape);

}  // namespace salicon::frontend
