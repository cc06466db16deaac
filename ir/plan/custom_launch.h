#pragma once

#include "ir/plan/group.h"

// The launch of a custom operator. Its group's results are the outputs that something reads.
namespace salicon {

inline const Custom* customIn(const Group& group) {
  return group.anchor ? group.anchor->as<Custom>() : nullptr;
}

/// Whether one launch computes both nodes.
bool areOutputsOfOneCall(Value lhs, Value rhs);

/// The one kernel that it can have. Its workspaces are the other outputs in order, and then the
/// operator's own, if that has one. It is launched once for each phase.
KernelCandidate customKernelOf(const Group& group);

/// The position among the launch's arguments of one of the operator's outputs. The number of its
/// outputs stands for its workspace.
size_t argumentOfOutput(const Group& group, size_t output);

}  // namespace salicon
