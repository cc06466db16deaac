#pragma once

#include "runtime/cuda/gpu.h"

// The two kernels that set the conditions of a graph's conditional nodes.

/// Leaves the device's `control` null if its driver cannot run them.
void loadControlKernels(Device* device);

enum { kControlWords = 6 };

/// A control kernel's arguments.
typedef struct ControlArguments {
  uint64_t words[kControlWords];
} ControlArguments;

/// The handles of the conditions that a decision sets. An arm with no nodes has none.
typedef struct Conditions {
  bool exists[kArms];
  uint64_t handles[kArms];
} Conditions;

ControlArguments controlArguments(const Decision* decision, const Conditions* conditions);

/// The result points to `parameters`, which it sets to point to the arguments.
CUDA_KERNEL_NODE_PARAMS describeDecision(const Device* device, DecisionKind kind,
                                         ControlArguments* arguments,
                                         void* parameters[kControlWords]);
