#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/core/device.h"
#include "runtime/core/plans.h"
#include "runtime/core/weights.h"

typedef enum Access { kNoAccess, kReads, kWrites } Access;

/// A context's hold on its model's variables (see access.h).
typedef struct Claim {
  Access access;
  /// If not, it is for runs that are enqueued on `stream`.
  bool isInCall;
  void* stream;
  struct Claim* next;
} Claim;

/// See rollback.h.
typedef struct Rollback {
  /// Null, or two copies of the overwritten state. `half` is as the last good runs left it.
  char* backup;
  int half;
  bool isBackupStale;
  /// The runs since the last wait that have overwritten state, and whether the latest run is one.
  uint64_t runs;
  bool includesLast;
  bool isLost;
} Rollback;

// Both handles start with the model's plan, by which a library refuses another's handle.

struct salicon_model {
  const SaliconPlan* plan;
  Weights weights;
  Device* device;
  char* variables;
  Claim* claims;
  pthread_mutex_t claimsLock;
};

/// No extent is negative, so this marks a dimension that has no value yet.
enum { kUnbound = -1 };

/// Device memory that stands in for a host tensor during a run.
typedef struct Staging {
  void* memory;
  uint64_t bytes;
} Staging;

struct salicon_context {
  const SaliconPlan* plan;
  salicon_model* model;
  /// Whether a call is under way, and whether the last failure was to find one so.
  atomic_bool isInUse;
  atomic_bool wasBusy;
  Claim claim;

  Device* device;
  Queue* queue;
  /// The options that made it, but for their pointers.
  salicon_options queueOptions;
  /// The one that the queue is using.
  void* stream;
  /// Whether the caller was capturing it, when that was last asked.
  bool isCaptured;

  char* arena;
  bool ownsArena;
  /// One for each port. Null unless the context copies host tensors.
  Staging* staging;

  /// The model's.
  char* variables;
  char* state;
  uint64_t seed;
  /// Each slot's values of the held dimensions: after the runs that were enqueued, and after those
  /// that are known to have succeeded. A reset leaves them kUnbound.
  int64_t* held;
  int64_t* committed;
  /// What a prompt that fails after some of its chunks goes back to.
  int64_t* heldBeforeChunks;
  /// The sequence table, as it is on its way to the state.
  int64_t* sequences;
  Rollback rollback;

  /// Scratch for one run: the program's results, each port's address as kernels see it, one
  /// launch's arguments and dimensions, and the tensors of NAME_infer.
  int64_t* values;
  void** addresses;
  void** arguments;
  int64_t* dimensions;
  salicon_tensor* tensors;

  /// Which external calls cuDNN has taken, the same as text, and whether it has taken any.
  void* choices;
  const char* choicesText;
  bool callsCudnn;

  salicon_observer* observer;
  void* observerData;

  /// Whether work was enqueued since the last wait.
  bool pending;
  salicon_message error;
};

/// Of all slots together.
static inline size_t heldCountOf(const SaliconPlan* plan) {
  return plan->slotCount * plan->maxHeld;
}

static inline void useModel(salicon_context* context, salicon_model* model) {
  context->model = model;
  context->device = model->device;
  context->variables = model->variables;
}

static inline void useStream(salicon_context* context, void* stream) {
  context->stream = stream;
  queueUseStream(context->queue, stream);
}

static inline bool isOwnContext(const salicon_context* context) {
  return context && isOwnPlan(context->plan);
}
