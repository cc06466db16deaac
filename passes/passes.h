#pragma once

#include <functional>
#include <vector>

#include "ir/plan.h"
#include "ir/target.h"

// Each pass is in the file of its name. pipeline.cpp gives their order and the reasons for it.
namespace salicon {

/// Merges neighbouring views, computes on a broadcast's source rather than on its repeats, and
/// drops operations that change nothing. No result changes beyond rounding; NaN stays NaN.
Graph simplify(const Graph& graph);

/// Folds a per-channel scale and shift into the constant filters and the bias of the convolution
/// before it. Skips a convolution with other users, whose values would change.
Graph foldChannelScales(const Graph& graph);

/// Replaces every composite by its body.
Graph inlineComposites(const Graph& graph);

/// Lets F32 contractions round their operands as `precision` allows. They still sum in F32.
Graph setPrecision(const Graph& graph, Precision precision);

/// Records the back end's choice in every Contract.
Graph selectSchedules(const Graph& graph, const std::function<Choice(Value)>& choose);

/// Stores each contraction's right operand in the order and the type that its schedule reads. The
/// Contract sees it through views that undo the packing, so the graph means what it did.
Graph packOperands(const Graph& graph);

/// Replaces what depends on no input by constants. What would grow much, such as a broadcast, is
/// left to the kernels.
Graph foldConstants(const Graph& graph);

/// Makes each output a computed value of its own, copying an input, a constant or a repeated one.
Graph separateOutputs(const Graph& graph);

/// Copies an input into the layout that a contraction wants, where it has enough channels to gain.
Graph transposeInputs(const Graph& graph);

/// The order of each value's axes in memory, outermost first, should it be stored. An axis that a
/// contraction sums over or produces goes innermost, which makes images channels-last.
ValueMap<Axes> chooseLayouts(const Graph& graph);

/// Partitions the work into kernels, in an order of execution. A Map is computed in one group, and
/// once an element; views are repeated in every group that reads through them.
std::vector<Group> fuse(const Graph& graph);

/// Fills the plan's steps, and gives every stored value a buffer with a type and a lifetime.
void assignBuffers(Plan& plan, std::vector<Group> groups, const ValueMap<Axes>& layouts);

/// Gives weights and arena buffers their offsets. Buffers alive at the same step do not overlap.
void placeBuffers(Plan& plan);

}  // namespace salicon
