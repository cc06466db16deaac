#pragma once

#include "ir/graph/builder.h"

// Gathers whose indices are data and within range.
namespace salicon {

/// The position along `axis`, ready to broadcast against `value`.
Value positionsAlong(Builder& b, Value value, int axis);

/// The row-major index among the leading axes of `shape`, from a tensor of positions for each.
Value flatIndex(Builder& b, const std::vector<Value>& positions, const Shape& shape);

/// Gathers along the leading axes of `data`, with positions for each that broadcast to `shape`.
Value gatherPositions(Builder& b, Value data, const std::vector<Value>& positions,
                      const Shape& shape);

/// Each result is the data at the result's own position, but with its index along `axis`. The
/// data's axes past the indices' last are taken whole.
Value takeAlong(Builder& b, Value data, Value indices, int axis);

}  // namespace salicon
