#pragma once

#include "ir/plan/target_hooks.h"

namespace salicon {

/// A node as a group of its own, to ask what could compute it before there are groups.
Group groupOfOne(Value anchor);

/// The fastest of the unguarded candidates, and a fallback only if there is no other. Null if there
/// is none.
const KernelCandidate* bestOf(const KernelCandidates& candidates);

/// The graph with each selection reopened, for shapes that have changed.
Graph reopenSelections(const Graph& graph);

/// One launch serves all of a run's sequences, so no sequence's length can choose its kernel.
void dropGuardsOnLengths(KernelCandidates& kernels, const std::optional<Sequences>& sequences);

}  // namespace salicon
