#pragma once

#include "ir/graph/builder.h"

// Moves what scales or shifts a contraction's operand to its result, which is right only where that
// does not vary along K. `labels` are the operand's.
namespace salicon {

/// A value of the operand's shape, ready to broadcast against the result. Null if it varies along
/// K.
Value forEachResult(Builder& b, Value contract, Value parameter, const Axes& labels);

/// Moves an operand's axes to the result's. Null unless those of K have extent 1.
Value alongResult(Builder& b, Value contract, Value value, const Axes& labels);

}  // namespace salicon
