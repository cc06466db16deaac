#pragma once

#include <span>
#include <vector>

#include "ir/plan/plan.h"
#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

// Each pass is in the file of its name or of its subject. pipeline.cpp gives their order and the
// reasons for it, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Merges neighbouring views, computes on a broadcast's source rather than on its repeats, and
/// drops operations that change nothing. No result changes beyond rounding; NaN stays NaN.
Graph simplify(const Graph& graph);

/// Replaces softmax, normalization, GELU and attention, where a simplified graph spells them out,
/// by their composites. Skips one whose intermediate values have other users.
Graph raiseComposites(const Graph& graph);

/// Folds a per-channel scale and shift into the constant filters and the bias of the convolution
/// before it. Skips a convolution with other users, whose values would change, and one that is
/// sensitive to rounding. It enters bodies itself.
Graph foldChannelScales(const Graph& graph);

/// Computes convolutions with fewer multiplications, where the back end says that it pays. Tiles of
/// the image and the filters are transformed, multiplied point by point, and transformed
/// back. The filters grow. A tile that is not finite is computed again directly. It skips a
/// convolution whose noise would be magnified (see sensitivity.h), and enters bodies itself.
Graph applyWinograd(const Graph& graph, const TargetHooks& hooks);

/// Where a convolution's channels are no multiple of what the back end reads at once, stores its
/// image with more. An image of very few takes in the taps along its last axis as channels too.
Graph padChannels(const Graph& graph, const TargetHooks& hooks, Precision precision);

/// Does the matmuls of one operand with several constant weights as one, of which each is then a
/// slice. Skips a matmul whose epilogue would no longer fuse.
Graph mergeMatmuls(const Graph& graph);

/// Replaces a composite by its body, unless the back end has a schedule for it.
Graph inlineComposites(const Graph& graph, const TargetHooks& hooks = {});

/// Multiplies quantised operands as the 8-bit integers that they are stored as. Their scales, and
/// the zero points that the back end cannot take, are applied to the sums.
Graph multiplyAsIntegers(const Graph& graph, const TargetHooks& hooks);

/// Takes out of a Loop the matmuls with weights, or the parts of them, that depend on no carried
/// value. Each is done for all iterations at once, so that its weights are read once.
Graph hoistFromLoops(const Graph& graph);

/// Packs before a Loop the operands that are not constant, but are the same in all its iterations.
Graph hoistPacking(const Graph& graph);

/// Where a Loop adds up matmuls, has it stack their operands, and does each sum as one matmul
/// afterwards. Its other matmuls that no later iteration waits for follow it too.
Graph sinkFromLoops(const Graph& graph);

/// Drops the results of Ifs and Loops that nothing reads, the loop state that only they needed, and
/// unused captures. It enters bodies itself.
Graph pruneControlFlow(const Graph& graph);

/// Cuts a long reduction with very few results into parts that are reduced in parallel.
Graph splitReductions(const Graph& graph);

/// Cuts a Scan over a few long lines into blocks that are scanned in parallel.
Graph splitScans(const Graph& graph);

/// The type that `precision` lets a factor of this type be rounded to.
DType operandTypeFor(DType dtype, Precision precision);

/// Exempts from `--precision` the values that cannot bear rounding (see sensitivity.h). It enters
/// bodies itself.
Graph keepSensitiveInFp32(const Graph& graph);

/// Lets contractions and attention round their operands as `precision` allows. They still sum in
/// F32.
Graph setPrecision(const Graph& graph, Precision precision);

/// Records the back end's choice in every Contract and Attention.
Graph selectSchedules(const Graph& graph, const TargetHooks& hooks);

/// Copies a contraction's left operand where its schedule could not read it well in place: see
/// KernelConfig::alignmentOfK.
Graph alignK(const Graph& graph, const TargetHooks& hooks);

/// Stores each contraction's right operand in the order and the type that its schedule reads. The
/// Contract sees it through views that undo the packing, so the graph means what it did.
Graph packOperands(const Graph& graph);

/// Replaces what depends on no input by constants. What would grow much, such as a broadcast, is
/// left to the kernels. `compute`, if set, stands in for the evaluator's `fold`.
Graph foldConstants(const Graph& graph, const std::function<Tensor(Value)>& compute = {});

/// Replaces each constant of a sub-byte type by packed bytes, and the nodes that unpack them.
Graph packSubByteWeights(const Graph& graph);

/// The same for a model's inputs, and the reverse for its outputs. State stays a byte an element.
Graph packSubBytePorts(const Graph& graph);

/// Adds the copies that let buffers be assigned without conflict. Afterwards each output, and each
/// operand that its user overwrites, is a computed value that serves no other such purpose. An
/// output that replaces an input is that input, appends to it, or is a Materialize node at the end.
Graph separateStorage(const Graph& graph);

/// Copies an input into the layout that a contraction wants, where it has enough channels to gain.
Graph transposeInputs(const Graph& graph);

/// The order of each value's axes in memory, outermost first, should it be stored. An axis that a
/// contraction sums over or produces goes innermost, which makes images channels-last.
ValueMap<Axes> chooseLayouts(const Graph& graph);

/// Partitions the work into kernels, in an order of execution. A Map is computed in one group, and
/// once an element; views are repeated in every group that reads through them. An If, a Loop or a
/// BindDim is the anchor of a group that is no kernel, and has only sources and results besides.
std::vector<Group> fuse(const Graph& graph);

/// Fuses the plan's graphs into steps, and gives every stored value a buffer with a type and a
/// lifetime. `guards` has the condition for each of the plan's variants.
void buildSteps(Plan& plan, const std::vector<Expr>& guards);

/// The type that each value has in memory, which `--precision` may make narrower than its own.
ValueMap<DType> chooseStorageTypes(const Graph& graph, const std::vector<Group>& groups);

/// Gives every buffer its offset. Buffers alive at the same step do not overlap.
void placeBuffers(Plan& plan);

/// Lays out the weights, the state and the variables of a library's entries, which share those that
/// are the same. Afterwards all have regions of the same sizes, and one status word for their
/// checks.
void shareRegions(std::span<Plan> plans);

}  // namespace salicon
