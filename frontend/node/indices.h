#pragma once

#include "frontend/node/operator.h"
#include "ir/graph/indexing.h"

// Addressing tensors by indices that are data.
namespace salicon::frontend {

/// Counts a negative position from the end of an axis. The tensor of them is I64.
Expr fromFront(Expr position, Expr extent);
Value fromFront(Builder& b, Value positions, Expr extent);

/// Integers as I64. The run fails with `message` unless each is at least 0 and below `extent`.
Value checkedIndices(Builder& b, Value indices, Expr extent, const std::string& message);

/// ONNX's indices as the graph needs them: I64, from the front, and within the axis.
Value safeIndices(Builder& b, Value indices, Expr extent);

/// The rows of a table that `indices` name, which are checked.
Value lookUp(Builder& b, Value table, Value indices);

}  // namespace salicon::frontend
