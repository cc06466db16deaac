#pragma once

#include <functional>
#include "ir/plan/target_hooks.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Merges neighbouring views, computes on a broadcast's source rather than on its repeats, and
/// drops operations that change nothing. No result changes beyond rounding; NaN stays NaN.
Graph simplify(const Graph& graph);
/// The same, but for what would change a gradient where two values tie.
Graph simplifyKeepingSlopes(const Graph& graph);

/// Replaces softmax, normalization, GELU and attention, where a simplified graph spells them out,
/// by their composites. Skips one whose intermediate values have other users.
Graph raiseComposites(const Graph& graph);

/// Replaces integers that are constant or evenly spaced at any dimensions by an Iota, and a Gather
/// at such indices by a Slice. Drops the Checks that always hold, and the masks that hide nothing.
Graph foldPositions(const Graph& graph);

/// Folds a per-channel scale and shift into the constant filters and the bias of the convolution
/// before it. Skips a convolution with other users, whose values would change, and one that is
/// sensitive to rounding. It enters bodies itself.
Graph foldChannelScales(const Graph& graph);

/// Replaces a composite by its body, unless the back end has a template for it.
Graph inlineComposites(const Graph& graph, const TargetHooks& hooks = {});

struct Folding {
  /// If set, stands in for the evaluator's `fold`.
  std::function<Tensor(Value)> compute;
  /// See ir/graph/parameters.h. A plan that is only measured needs none.
  bool recordsRecipes = true;
};

/// Replaces what depends on no input by constants. What would grow much, such as a broadcast, is
/// left to the kernels.
Graph foldConstants(const Graph& graph, const Folding& folding = {});

}  // namespace salicon
