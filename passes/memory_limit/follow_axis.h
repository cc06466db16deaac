#pragma once

#include "passes/memory_limit/spans.h"
#include "passes/memory_limit/tiled_region.h"

// Carries the cuts of some nodes on to the nodes that read them.
namespace salicon {

/// Cuts each node in range that can take the slices of its operands as they come. It returns
/// whether all that read a slice can give one, so that none has to wait for the last.
///
/// A Loop can if each of its iterations keeps the positions of one axis apart, as a recurrent layer
/// keeps its samples. Its Results are cut with it.
bool followCuts(Cuts& cuts, const Graph& graph, NodeRange range);

/// The extent that a Loop is cut along.
Expr extentOfCut(Value loop, const Cut& cut);

/// The Loop for one piece of that extent. Each operand that is cut must be that piece.
Loop sliceLoop(Value loop, const Cut& cut, const Piece& piece);

}  // namespace salicon
