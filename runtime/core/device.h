#pragma once

#include <stdbool.h>

#include "runtime/core/tables.h"

// All that differs between targets. A library links either cpu/ or cuda/.

/// Whether kernels have a memory of their own, to and from which host tensors are copied.
extern const bool kDeviceHasOwnMemory;

/// A processor with one plan's kernels and weights loaded.
typedef struct Device Device;

salicon_status deviceChoosePlan(const SaliconLibrary* library, const salicon_options* options,
                                const SaliconPlan** plan, salicon_message* why);
/// For the plan that the device chose. One with no memory of its own goes on using `weights`.
/// Whatever it sets `device` to must be closed, even if it fails.
salicon_status deviceOpen(const SaliconPlan* plan, const salicon_options* options,
                          const unsigned char* weights, Device** device, salicon_message* why);
void deviceClose(Device* device);
const void* deviceWeights(const Device* device);
/// Whether one's memory serves the other.
bool deviceIsSame(const Device* device, const Device* other);

/// What the calling thread's settings were before it entered.
typedef struct Visit {
  int captureMode;
} Visit;

/// A thread calls the functions that follow only between these two.
salicon_status deviceEnter(Device* device, Visit* visit, salicon_message* why);
void deviceLeave(Device* device, Visit visit);

/// Memory that is resident and aligned to 128 bytes. `bytes` is not 0.
salicon_status deviceAllocate(Device* device, uint64_t bytes, void** memory, salicon_message* why);
void deviceFree(Device* device, void* memory, uint64_t bytes);

/// Fills `bytes` of memory with the `given` bytes at `host` and then zeros, and returns when that
/// is done. It is for a model that is being created.
salicon_status deviceFill(Device* device, void* memory, uint64_t bytes, const void* host,
                          uint64_t given, salicon_message* why);

/// Refuses a tensor that is said to be in the device's memory, unless kernels can reach all of it.
salicon_status deviceCheckTensor(Device* device, const void* memory, uint64_t bytes,
                                 const char* role, const char* name, salicon_message* why);

/// Does work in the order given, perhaps after the calls have returned.
typedef struct Queue Queue;

/// Whatever it sets `queue` to must be destroyed, even if it fails. The queue's failures, now and
/// later, are written to `why`.
salicon_status queueCreate(Device* device, const salicon_options* options, Queue** queue,
                           salicon_message* why);
void queueDestroy(Queue* queue);

void* queueOwnStream(const Queue* queue);
void queueUseStream(Queue* queue, void* stream);
/// Whether the stream's work is being recorded in a graph of the caller's, and not done. A wait
/// would spoil that graph.
salicon_status queueIsCaptured(Queue* queue, bool* isCaptured);
/// A word of host memory that a captured copy can write. Null where nothing is captured or checked.
uint32_t* queueCapturedStatus(Queue* queue);

/// These two may wait for the work before them.
salicon_status queueCopyIn(Queue* queue, void* memory, const void* host, uint64_t bytes);
salicon_status queueCopyOut(Queue* queue, void* host, const void* memory, uint64_t bytes);

salicon_status queueCopyWithin(Queue* queue, void* to, const void* from, uint64_t bytes);
salicon_status queueClear(Queue* queue, void* memory, uint64_t bytes);

typedef struct Transfer {
  void* memory;
  void* host;
  uint64_t bytes;
  bool toHost;
} Transfer;

/// A copy of a tensor that waits for nothing. It is for a context that takes host tensors.
salicon_status queueTransfer(Queue* queue, const Transfer* transfer);

static inline salicon_status queueCopy(Queue* queue, const Transfer* transfer) {
  return transfer->toHost ? queueCopyOut(queue, transfer->host, transfer->memory, transfer->bytes)
                          : queueCopyIn(queue, transfer->memory, transfer->host, transfer->bytes);
}

typedef struct Launch {
  const SaliconLaunch* step;
  /// At least 1.
  int64_t tasks;
  void** arguments;
  int64_t* dimensions;
  /// The results of its entry's program.
  const int64_t* values;
} Launch;

salicon_status queueLaunch(Queue* queue, const Launch* launch);
salicon_status queueWait(Queue* queue);

/// Prepares to gather the launches of runs. The context has chosen its external calls by then.
salicon_status queuePrepare(Queue* queue, salicon_context* context);

/// Between these two come the steps of one run of the entry. With `mayGather`, a queue may hold
/// their launches back to start many at once. It drops what it holds if `status` is a failure.
void queueBeginSteps(Queue* queue, size_t entry, bool mayGather);
salicon_status queueEndSteps(Queue* queue, salicon_status status);
/// Starts the launches so far, before the steps do anything else on the stream.
salicon_status queueFlush(Queue* queue);

/// Whether `queueLaunch` does the step's external call in this run.
bool queueHoldsCall(const Queue* queue, const SaliconLaunch* step);

/// Whether the device decides a loop, or the arms of a read, in this run. The steps then give it
/// each Decision, and walk each body once.
bool queueDecides(const Queue* queue, const SaliconStep* step);

typedef enum DecisionKind { kChoosesArm, kEntersLoop, kRepeatsLoop } DecisionKind;
enum { kArms = 2 };

typedef struct Decision {
  DecisionKind kind;
  const SaliconStep* step;
  /// What the read would fetch, or the loop's condition if it has one.
  const void* value;
  /// For each arm, bit 0 says whether it is taken if the value is 0, and bit 1 if it is 1.
  uint32_t masks[kArms];
  int64_t tripCount;
  void* counter;
  /// Null, or the status word, which ends the loop once it is set.
  const void* status;
} Decision;

salicon_status queueDecide(Queue* queue, const Decision* decision);
