#pragma once

#include <limits>

#include "ir/graph/graph.h"

namespace salicon::cuda {

/// The score of a key that has no weight.
inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// How many of an Attention's first keys the queries up to `lastQuery` can see: its masks hide all
/// the later ones, whatever the inputs are. It knows comparisons of positions, and constants.
Expr keysSeenBy(Value attention, Expr lastQuery);

}  // namespace salicon::cuda
