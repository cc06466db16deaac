#pragma once

#include "runtime/device.h"

// Both handles start with their library's plan, by which a library refuses another's handle.

struct salicon_model {
  const SaliconPlan* plan;
  Device* device;
};

/// Device memory that stands in for a host tensor during a run.
typedef struct Staging {
  void* memory;
  uint64_t bytes;
} Staging;

struct salicon_context {
  const SaliconPlan* plan;
  Device* device;
  Queue* queue;

  char* arena;
  bool ownsArena;
  /// One for each port. Null unless the context copies host tensors.
  Staging* staging;

  /// Scratch for one run: the program's results, each port's address as kernels see it, one
  /// step's arguments, and the tensors of NAME_infer.
  int64_t* values;
  void** addresses;
  void** arguments;
  salicon_tensor* tensors;

  /// Whether work was enqueued since the last wait.
  bool pending;
  salicon_message error;
};

static inline bool isOwnContext(const salicon_context* context) {
  return context && context->plan == &kSaliconPlan;
}
