#include "runtime/core/state.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/core/program.h"
#include "runtime/core/rollback.h"
#include "runtime/core/status.h"

salicon_status resetState(salicon_context* context) {
  for (size_t index = 0; index < heldCountOf(context->plan); ++index) {
    context->held[index] = context->committed[index] = kUnbound;
  }
  const bool clears = context->plan->zeroedStateBytes > 0;
  if (!clears && context->plan->overwrittenCount == 0) return SALICON_OK;
  Queue* queue = context->queue;
  useStream(context, queueOwnStream(queue));
  TRY(resetBackup(context));
  if (clears) TRY(queueClear(queue, context->state, context->plan->zeroedStateBytes));
  if (context->plan->hasSeed) {
    TRY(queueCopyIn(queue, context->state + context->plan->seedOffset, &context->seed,
                    sizeof context->seed));
  }
  // The next run may be on any stream.
  return queueWait(queue);
}

salicon_status bindState(salicon_context* context, const SaliconEntry* entry,
                         const int64_t* extents) {
  for (size_t index = 0; index < entry->heldCount; ++index) {
    const SaliconHeld* dimension = &entry->held[index];
    const SaliconSymbol* symbol = &entry->symbols[dimension->symbol];
    const int64_t held = extents ? extents[index] : kUnbound;
    int64_t* value = &context->values[dimension->symbol];
    if (*value == kUnbound) {
      *value = held == kUnbound ? symbol->min : held;
    } else if (held != kUnbound && held != *value) {
      return fail(&context->error, SALICON_INVALID_SHAPE,
                  "the inputs have %s=%" PRId64 ", but %s has %s=%" PRId64
                  "\n  try: reset the state first",
                  symbol->name, *value, dimension->state, symbol->name, held);
    }
  }
  return SALICON_OK;
}

static salicon_status checkNext(salicon_context* context, const SaliconEntry* entry,
                                const SaliconHeld* dimension) {
  return checkBounds(&entry->symbols[dimension->symbol], context->values[dimension->next],
                     dimension->state, &context->error);
}

salicon_status checkStateFits(salicon_context* context, const SaliconEntry* entry) {
  for (size_t index = 0; index < entry->heldCount; ++index) {
    if (!entry->held[index].dependsOnData) TRY(checkNext(context, entry, &entry->held[index]));
  }
  return SALICON_OK;
}

salicon_status checkStateReplays(salicon_context* context, const SaliconEntry* entry) {
  for (size_t index = 0; index < entry->heldCount; ++index) {
    const SaliconHeld* dimension = &entry->held[index];
    if (dimension->next == dimension->symbol) continue;
    return fail(&context->error, SALICON_INVALID_ARGUMENT,
                "the stream is being captured, and %s changes its extent %s from run to run, "
                "which a replay would not\n"
                "  try: enqueue each run outside the capture, where it is one graph launch already",
                dimension->state, entry->symbols[dimension->symbol].name);
  }
  return SALICON_OK;
}

salicon_status advanceState(salicon_context* context, const SaliconEntry* entry, size_t slot) {
  for (size_t index = 0; index < entry->heldCount; ++index) {
    TRY(checkNext(context, entry, &entry->held[index]));
  }
  for (size_t index = 0; index < entry->heldCount; ++index) {
    heldBy(context, slot)[index] = context->values[entry->held[index].next];
  }
  return SALICON_OK;
}

void commitState(salicon_context* context, bool succeeded) {
  memcpy(succeeded ? context->committed : context->held,
         succeeded ? context->held : context->committed,
         heldCountOf(context->plan) * sizeof(int64_t));
}
