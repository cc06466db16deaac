#pragma once

#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Computes convolutions with fewer multiplications, where the back end says that it pays. Tiles of
/// the image and the filters are transformed, multiplied point by point, and transformed
/// back. The filters grow. A tile that is not finite is computed again directly. It skips a
/// convolution whose noise would be magnified (see sensitivity.h), and enters bodies itself.
Graph applyWinograd(const Graph& graph, const TargetHooks& hooks);

/// Where a convolution's channels are no multiple of what the back end reads at once, stores its
/// image with more. An image of very few takes in the taps along its last axis as channels too.
Graph padChannels(const Graph& graph, const TargetHooks& hooks, Precision precision);

/// Sorts the updates of a Scatter with few long lines by their indices, and makes it `grouped` or
/// `distinct`.
Graph groupScatters(const Graph& graph);

/// Makes a merge sort of a Sort that no template takes: see TargetHooks::sortedRun.
Graph splitSorts(const Graph& graph, const TargetHooks& hooks);

/// Copies a contraction's left operand where its kernel could not read it well in place: see
/// OperandNeeds. One whose K grows is selected again.
Graph alignK(const Graph& graph, const TargetHooks& hooks);

/// Stores each contraction's right operand in the order and the type that its kernel reads. The
/// Contract sees it through views that undo the packing, so the graph means what it did.
Graph packOperands(const Graph& graph);

/// The same for a model's inputs, and the reverse for its outputs. State stays a byte an element.
Graph packSubBytePorts(const Graph& graph);

/// The order of each value's axes in memory, outermost first, should it be stored. An axis that a
/// contraction sums over or produces goes innermost, which makes images channels-last.
ValueMap<Axes> chooseLayouts(const Graph& graph);

}  // namespace salicon
