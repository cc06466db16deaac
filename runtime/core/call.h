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

static inline bool hasSlots(const Call* call) { return call->plan->slotCount > 1; }

/// Only the host reads that input.
static inline bool namesSlots(const Call* call, size_t port) {
  return hasSlots(call) && port + 1 == call->inputCount;
}

/// Checks the inputs' types and shapes, runs the entry's program into the context's values, and
/// sets the outputs' types and shapes. An extent that depends on data is set to its largest.
/// With several slots it takes no account of the state, on which no output's shape depends.
salicon_status bindShapes(salicon_context* context, const Call* call);

/// Runs the program for the state of one slot, and checks the shape guards and that state's room.
salicon_status bindSlot(salicon_context* context, const Call* call, size_t slot);

/// Checks that kernels can use each tensor's memory, and sets the context's addresses.
/// The shapes must be bound.
salicon_status bindMemory(salicon_context* context, const Call* call);

/// Checks that the tensors that are said to be in device memory are. The device has been entered.
salicon_status checkDeviceMemory(salicon_context* context, const Call* call);

/// Sets the outputs' shapes for good, once the steps have been walked.
salicon_status finalizeShapes(salicon_context* context, const Call* call);
