#pragma once

#include "ir/plan/target_hooks.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// A Scatter or a Loop overwrites its operand. So does any kernel at or near the peak. A
/// Concat of computed values loses its group unless holding it from the first piece on would raise
/// the peak. Values share only with others of the same layout and storage type.
void shareStorage(Partition& partition);

/// Turns the entries' groups into steps, and gives every stored value a buffer with a type and a
/// lifetime.
void buildSteps(Plan& plan);

/// Gives a LoopCounter to each loop that a condition ends, or that is too long for a GPU's graph to
/// unroll.
void addLoopCounters(Plan& plan);

/// Gives every buffer its offset. Buffers alive at the same step do not overlap.
void placeBuffers(Plan& plan);

/// Gives each launch the external call that the back end has for it, with a workspace and any
/// weights of its own. It skips a call that would take the plan's growth past `spareBytes`.
void planExternalCalls(Plan& plan, const TargetHooks& hooks, int64_t spareBytes);

/// Gives each tensor of a custom operator a dense buffer. It enters bodies.
Graph isolateCustomOperators(const Graph& graph);

}  // namespace salicon
