#pragma once

#include "runtime/core/handles.h"

/// CUDA kernels load and store 16 bytes at a time.
enum { kDeviceTensorAlignment = 16 };

/// The arguments of one run.
typedef struct Call {
  const SaliconPlan* plan;
  size_t entry;
  const salicon_tensor* inputs;
  size_t inputCount;
  salicon_tensor* outputs;
  size_t outputCount;
} Call;

static inline const salicon_tensor* tensorAt(const Call* call, size_t port) {
  return port < call->inputCount ? &call->inputs[port] : &call->outputs[port - call->inputCount];
}

static inline const SaliconEntry* entryOf(const Call* call) {
  return &call->plan->entries[call->entry];
}

/// Checks the inputs' types and shapes, runs the entry's program into the context's values, and
/// sets the outputs' types and shapes. An extent that depends on data is set to its largest.
salicon_status bindShapes(salicon_context* context, const Call* call);

/// Checks that kernels can use each tensor's memory, and sets the context's addresses.
/// The shapes must be bound.
salicon_status bindMemory(salicon_context* context, const Call* call);

/// Checks that the tensors that are said to be in device memory are. The device has been entered.
salicon_status checkDeviceMemory(salicon_context* context, const Call* call);

/// Sets the outputs' shapes for good, once the steps have been walked.
salicon_status finalizeShapes(salicon_context* context, const Call* call);
