#pragma once

#include "frontend/node/onnx_value.h"

// Sequences of any length whose items may differ in their extents. They are stacked, with each item
// padded to the room of the largest. Axes here are those of the stack, so an item's first is 1.
namespace salicon::frontend {

/// The same items as a stack. Refuses an empty list, and items of different types or ranks.
Sequence asStack(Builder& b, const Sequence& sequence);

/// A stack whose items have room for `capacity` elements on an axis.
Sequence withRoom(Builder& b, Sequence stack, int axis, Expr capacity);

/// A stack with no padding on an axis. The run fails unless its items agree there.
Sequence withoutPadding(Builder& b, Sequence stack, int axis);

/// The items of one sequence and then those of another.
Sequence joined(Builder& b, const Sequence& first, const Sequence& second);

Value itemAt(Builder& b, const Sequence& sequence, Expr position);

/// Where rows of `capacity` elements lie end to end, the positions of the first `sizes[row]` of
/// each. `total` is the sum of the sizes.
Value unpaddedPositions(Builder& b, Value sizes, Expr capacity, Expr total);

}  // namespace salicon::frontend
