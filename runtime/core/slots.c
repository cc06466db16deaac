#include "runtime/core/slots.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/core/access.h"
#include "runtime/core/functions.h"
#include "runtime/core/rollback.h"
#include "runtime/core/run.h"
#include "runtime/core/state.h"
#include "runtime/core/status.h"

static salicon_status checkSlot(salicon_context* context, size_t slot) {
  if (slot < context->plan->slotCount) return SALICON_OK;
  return fail(&context->error, SALICON_INVALID_ARGUMENT,
              "there is no slot %zu: the library has %zu", slot, context->plan->slotCount);
}

static salicon_status act(salicon_context* context, size_t slot, SlotAction* action,
                          const void* argument) {
  TRY(waitForRuns(context));
  TRY(checkSlot(context, slot));
  TRY(checkStateIsSound(context));
  Visit visit;
  TRY(deviceEnter(context->device, &visit, &context->error));
  useStream(context, queueOwnStream(context->queue));
  salicon_status status = action(context, slot, argument);
  if (status == SALICON_OK) status = queueWait(context->queue);
  deviceLeave(context->device, visit);
  return status;
}

salicon_status withSlot(salicon_context* context, size_t slot, SlotAction* action,
                        const void* argument) {
  TRY(enterContext(context));
  return leaveContext(context, act(context, slot, action, argument));
}

static const SaliconSymbol* heldSymbol(const SaliconPlan* plan, size_t index) {
  return &plan->entries->symbols[plan->entries->held[index].symbol];
}

static int64_t heldValue(const SaliconPlan* plan, const int64_t* held, size_t index) {
  return held[index] == kUnbound ? heldSymbol(plan, index)->min : held[index];
}

int64_t extentOf(const SaliconPlan* plan, const SaliconStateAxis* axis, const int64_t* held) {
  return axis->held < 0 ? axis->capacity : heldValue(plan, held, (size_t)axis->held);
}

static char* memoryOf(const salicon_context* context, const SaliconStateTensor* tensor,
                      size_t slot) {
  return context->state + tensor->offset + slot * tensor->bytesOfASlot;
}

salicon_status forEachRun(const salicon_context* context, const SaliconStateTensor* tensor,
                          size_t slot, RunVisitor* visit, void* user) {
  const int64_t* held = heldBy(context, slot);
  // A run is the last axis that is not full, and those after it.
  size_t outer = tensor->rank;
  int64_t bytes = tensor->elementBytes;
  int64_t pitch = bytes;
  while (outer > 0 && bytes == pitch) {
    bytes *= extentOf(context->plan, &tensor->axes[--outer], held);
    pitch *= tensor->axes[outer].capacity;
  }
  int64_t runs = bytes > 0;
  for (size_t axis = 0; axis < outer; ++axis)
    runs *= extentOf(context->plan, &tensor->axes[axis], held);
  for (int64_t run = 0; run < runs; ++run) {
    char* memory = memoryOf(context, tensor, slot);
    int64_t rest = run;
    int64_t stride = pitch;
    for (size_t axis = outer; axis-- > 0;) {
      const int64_t extent = extentOf(context->plan, &tensor->axes[axis], held);
      memory += rest % extent * stride;
      rest /= extent;
      stride *= tensor->axes[axis].capacity;
    }
    TRY(visit(user, memory, (uint64_t)bytes));
  }
  return SALICON_OK;
}

salicon_status commitSlot(salicon_context* context) {
  commitState(context, /*succeeded=*/true);
  return refreshBackup(context);
}

salicon_status emptySlot(salicon_context* context, size_t slot) {
  const SaliconPlan* plan = context->plan;
  for (size_t index = 0; index < plan->maxHeld; ++index) heldBy(context, slot)[index] = kUnbound;
  for (size_t index = 0; index < plan->stateTensorCount; ++index) {
    const SaliconStateTensor* tensor = &plan->stateTensors[index];
    if (tensor->startsEmpty || tensor->bytesOfASlot == 0) continue;
    TRY(queueClear(context->queue, memoryOf(context, tensor, slot), tensor->bytesOfASlot));
  }
  return commitSlot(context);
}

static salicon_status resetSlot(salicon_context* context, size_t slot, const void* unused) {
  (void)unused;
  return emptySlot(context, slot);
}

typedef struct Move {
  Queue* queue;
  ptrdiff_t distance;
} Move;

static salicon_status moveRun(void* user, char* memory, uint64_t bytes) {
  const Move* move = user;
  return queueCopyWithin(move->queue, memory + move->distance, memory, bytes);
}

static salicon_status copySlot(salicon_context* context, size_t from, const void* destination) {
  const SaliconPlan* plan = context->plan;
  const size_t to = *(const size_t*)destination;
  TRY(checkSlot(context, to));
  if (from == to) return SALICON_OK;
  TRY(emptySlot(context, to));
  for (size_t index = 0; index < plan->stateTensorCount; ++index) {
    const SaliconStateTensor* tensor = &plan->stateTensors[index];
    Move move = {context->queue, memoryOf(context, tensor, to) - memoryOf(context, tensor, from)};
    TRY(forEachRun(context, tensor, from, moveRun, &move));
  }
  memcpy(heldBy(context, to), heldBy(context, from), plan->maxHeld * sizeof *context->held);
  return commitSlot(context);
}

/// The position among the held dimensions of the only one that runs change.
static salicon_status findLength(salicon_context* context, size_t* found) {
  const SaliconEntry* entry = context->plan->entries;
  size_t growing = 0;
  for (size_t index = 0; index < entry->heldCount; ++index) {
    if (entry->held[index].next == entry->held[index].symbol) continue;
    ++growing;
    *found = index;
  }
  if (growing == 1) return SALICON_OK;
  return fail(&context->error, SALICON_UNSUPPORTED,
              "this library's state has no length, which needs it to grow along one dimension");
}

static salicon_status readLength(salicon_context* context, size_t slot, const void* place) {
  int64_t* length = *(int64_t* const*)place;
  if (!length)
    return fail(&context->error, SALICON_INVALID_ARGUMENT, "the place for the length is null");
  size_t index = 0;
  TRY(findLength(context, &index));
  *length = heldValue(context->plan, heldBy(context, slot), index);
  return SALICON_OK;
}

static salicon_status rewindSlot(salicon_context* context, size_t slot, const void* wanted) {
  salicon_message* why = &context->error;
  if (!context->plan->stateOnlyGrows) {
    return fail(why, SALICON_UNSUPPORTED,
                "this library's state cannot be rewound, which needs runs that only append to it");
  }
  size_t index = 0;
  TRY(findLength(context, &index));
  const SaliconSymbol* symbol = heldSymbol(context->plan, index);
  const int64_t length = *(const int64_t*)wanted;
  const int64_t held = heldValue(context->plan, heldBy(context, slot), index);
  if (length < symbol->min || length > held) {
    return fail(why, SALICON_INVALID_ARGUMENT,
                "the state has %s=%" PRId64 ", and cannot be truncated to %" PRId64, symbol->name,
                held, length);
  }
  heldBy(context, slot)[index] = length;
  commitState(context, /*succeeded=*/true);
  return SALICON_OK;
}

salicon_status saliconResetSlot(salicon_context* context, size_t slot) {
  return withSlot(context, slot, resetSlot, NULL);
}

salicon_status saliconCopySlot(salicon_context* context, size_t from, size_t to) {
  return withSlot(context, from, copySlot, &to);
}

salicon_status saliconSlotLength(salicon_context* context, size_t slot, int64_t* length) {
  return withSlot(context, slot, readLength, (const void*)&length);
}

salicon_status saliconTruncate(salicon_context* context, size_t slot, int64_t length) {
  return withSlot(context, slot, rewindSlot, &length);
}
