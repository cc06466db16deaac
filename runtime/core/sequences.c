#include "runtime/core/sequences.h"

#include <inttypes.h>

#include "runtime/core/state.h"
#include "runtime/core/status.h"

static const salicon_tensor* slotsOf(const Call* call) {
  return &call->inputs[call->inputCount - 1];
}

static int64_t slotAt(const Call* call, int64_t sequence) {
  return ((const int64_t*)slotsOf(call)->data)[sequence];
}

salicon_status checkSequences(salicon_context* context, const Call* call) {
  salicon_message* why = &context->error;
  for (int64_t sequence = 0; hasSlots(call) && sequence < slotsOf(call)->shape[0]; ++sequence) {
    const int64_t slot = slotAt(call, sequence);
    if (slot < 0 || slot >= (int64_t)call->plan->slotCount) {
      return fail(why, SALICON_INVALID_ARGUMENT,
                  "there is no slot %" PRId64 ": the library has %zu", slot, call->plan->slotCount);
    }
    for (int64_t earlier = 0; earlier < sequence; ++earlier) {
      if (slotAt(call, earlier) != slot) continue;
      return fail(why, SALICON_INVALID_ARGUMENT, "input 'slots' names slot %" PRId64 " twice",
                  slot);
    }
    const salicon_status status = bindSlot(context, call, (size_t)slot);
    if (status == SALICON_OK) continue;
    appendMessage(why, "\n  that is for slot %" PRId64, slot);
    return status;
  }
  return SALICON_OK;
}

void restartSequences(salicon_context* context, const Call* call) {
  if (!entryOf(call)->restartsSequences) return;
  const size_t held = call->plan->maxHeld;
  for (int64_t sequence = 0; sequence < (hasSlots(call) ? slotsOf(call)->shape[0] : 1);
       ++sequence) {
    const size_t first = hasSlots(call) ? (size_t)slotAt(call, sequence) * held : 0;
    for (size_t index = first; index < first + held; ++index) {
      context->committed[index] = context->held[index] = kUnbound;
    }
  }
}

salicon_status writeSequenceTable(salicon_context* context, const Call* call) {
  if (!hasSlots(call)) return SALICON_OK;
  const SaliconEntry* entry = entryOf(call);
  int64_t* next = context->sequences;
  for (int64_t sequence = 0; sequence < slotsOf(call)->shape[0]; ++sequence) {
    TRY(bindSlot(context, call, (size_t)slotAt(call, sequence)));
    *next++ = slotAt(call, sequence);
    for (size_t index = 0; index < entry->heldCount; ++index) {
      *next++ = context->values[entry->held[index].symbol];
    }
  }
  // The driver has taken pageable memory by the time that it returns.
  return queueCopyIn(context->queue, context->state + call->plan->sequenceTableOffset,
                     context->sequences, (uint64_t)(next - context->sequences) * sizeof *next);
}

salicon_status advanceSequences(salicon_context* context, const Call* call) {
  if (!hasSlots(call)) return advanceState(context, entryOf(call), 0);
  for (int64_t sequence = 0; sequence < slotsOf(call)->shape[0]; ++sequence) {
    const size_t slot = (size_t)slotAt(call, sequence);
    TRY(bindSlot(context, call, slot));
    TRY(advanceState(context, entryOf(call), slot));
  }
  return SALICON_OK;
}
