#pragma once

#include "ir/graph/graph.h"

namespace salicon {

/// How many of an Attention's first keys the queries up to `lastQuery` can see: its masks hide all
/// the later ones, whatever the inputs are. It knows comparisons of positions, and constants.
Expr keysSeenBy(Value attention, Expr lastQuery);

}  // namespace salicon
