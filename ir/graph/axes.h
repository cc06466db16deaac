#pragma once

#include "ir/graph/builder.h"

// Views that add, drop, move and merge axes.
namespace salicon {

/// `first, first + 1, ..., last - 1`
Axes axesBetween(int first, int last);

/// Reshapes so that the value's axes start at `axis` of `rank` when it is broadcast.
Value alignAt(Builder& b, Value value, int axis, int rank);
/// Reshapes a tensor of one element to a scalar.
Value toScalar(Builder& b, Value value);

/// Adds an axis of extent 1.
Value withAxis(Builder& b, Value value, int axis);
/// Takes one position of an axis, and drops the axis.
Value rowOf(Builder& b, Value value, int axis, Expr position);
Value moveAxis(Builder& b, Value value, int from, int to);

/// Takes an axis and the next as one.
Value mergeAxes(Builder& b, Value value, int axis);
/// Takes the first `count` axes as one.
Value mergeLeadingAxes(Builder& b, Value value, size_t count);

Value reverse(Builder& b, Value value, int axis);

}  // namespace salicon
