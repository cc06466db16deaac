#pragma once

#include <set>

#include "ir/graph/graph.h"

// Where a small error in a value becomes a large one in a result. Both analyses start from the
// operations that magnify errors and walk backwards, through bodies, carried values and state.
// Their sets hold values of the graph and of its bodies.
namespace salicon {

/// The values in which an exact 0, an exact integer or a tie must stay one, because they reach a
/// comparison, a rounding, a divisor, a root or a logarithm. In `Conv(mask) > 0` that is the Conv.
std::set<Value> findNoiseSensitive(const Graph& graph);

/// The values that need all the digits or the range of F32: the formula, back to the last
/// activation, of an angle, or of what is compared, rounded, divided by, or has its root or its
/// logarithm taken. In `Cos(Einsum(positions, frequencies))` that is the Einsum.
std::set<Value> findRoundingSensitive(const Graph& graph);

}  // namespace salicon
