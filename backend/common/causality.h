#pragma once

#include <optional>

#include "ir/graph/graph.h"

// What an Attention's masks do whatever the inputs are. It knows comparisons of positions, and
// constants that show a band of diagonals.
namespace salicon {

/// The positions from `first` up to, but without, `end`.
struct IndexRange {
  Expr first;
  Expr end;
};

/// The masks hide all other keys from these queries. It may end before it starts.
IndexRange keysSeenBy(Value attention, const IndexRange& queries);

/// Where a mask's element is transparent, if it hides its key everywhere else.
std::optional<Expr> conditionOf(Value mask, const Coordinates& at);

/// A condition under which one of its masks changes no score of these queries and keys.
Expr leavesUnchanged(Value mask, const IndexRange& queries, const IndexRange& keys);

}  // namespace salicon
