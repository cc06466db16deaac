#pragma once

#include "ir/graph/builder.h"

// Weights that are kept from folding, because they are smaller than what is computed from them.
namespace salicon {

/// The constant that a Materialize node keeps as it is, unless that is frozen. Any other value is
/// returned itself.
Value keptConstant(Value value);

/// Whether it is a constant, or elementwise work on constants that are kept from folding.
bool isFromWeights(Value value);

/// Repeats each element `blockSize` times along `axis`, and keeps the first `extent`.
Value repeatBlocks(Builder& b, Value blocks, int axis, int64_t blockSize, Expr extent);

}  // namespace salicon
