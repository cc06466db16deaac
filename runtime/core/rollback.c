#include "runtime/core/rollback.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/core/checks.h"
#include "runtime/core/status.h"

enum { kMostBackupBytes = 64 << 10 };

static uint64_t overwrittenBytes(const SaliconPlan* plan) {
  uint64_t bytes = 0;
  for (size_t index = 0; index < plan->overwrittenCount; ++index) {
    bytes += plan->overwritten[index].bytes;
  }
  return bytes;
}

salicon_status allocateBackup(salicon_context* context) {
  const uint64_t bytes = overwrittenBytes(context->plan);
  if (bytes == 0 || bytes > kMostBackupBytes) return SALICON_OK;
  context->rollback.backup = malloc(2 * bytes);
  return context->rollback.backup ? SALICON_OK : outOfHostMemory(&context->error);
}

salicon_status resetBackup(salicon_context* context) {
  Rollback* rollback = &context->rollback;
  rollback->runs = 0;
  rollback->isLost = false;
  if (!rollback->backup) return SALICON_OK;
  memset(rollback->backup, 0, 2 * overwrittenBytes(context->plan));
  for (size_t index = 0; index < context->plan->overwrittenCount; ++index) {
    const SaliconArgument* state = &context->plan->overwritten[index];
    TRY(queueClear(context->queue, context->state + state->offset, state->bytes));
  }
  return SALICON_OK;
}

salicon_status checkStateIsSound(salicon_context* context) {
  if (!context->rollback.isLost) return SALICON_OK;
  return fail(&context->error, SALICON_STATE_LOST,
              "a run that failed has overwritten the state\n  try: reset the state first");
}

void noteOverwrite(salicon_context* context) {
  Rollback* rollback = &context->rollback;
  if (context->isCaptured || rollback->includesLast) return;
  rollback->includesLast = true;
  ++rollback->runs;
}

void noteCapture(salicon_context* context) { context->rollback.isBackupStale = true; }

static salicon_status copyState(salicon_context* context, int half, bool toHost) {
  char* host = context->rollback.backup + half * overwrittenBytes(context->plan);
  for (size_t index = 0; index < context->plan->overwrittenCount; ++index) {
    const SaliconArgument* state = &context->plan->overwritten[index];
    TRY(queueCopy(context->queue,
                  &(Transfer){context->state + state->offset, host, state->bytes, toHost}));
    host += state->bytes;
  }
  return SALICON_OK;
}

salicon_status refreshBackup(salicon_context* context) {
  if (!context->rollback.backup) return SALICON_OK;
  return copyState(context, context->rollback.half, /*toHost=*/true);
}

/// It leaves the message of the failure that called for it.
static bool restore(salicon_context* context) {
  const salicon_message cause = context->error;
  const bool isRestored =
      copyState(context, context->rollback.half, /*toHost=*/false) == SALICON_OK &&
      queueWait(context->queue) == SALICON_OK;
  context->error = cause;
  return isRestored;
}

salicon_status awaitAndRollBack(salicon_context* context, bool isLastAbandoned) {
  Rollback* rollback = &context->rollback;
  const uint64_t runs = rollback->runs;
  if (runs == 0) return awaitChecks(context);
  rollback->runs = 0;
  const bool hasBackup = rollback->backup && !rollback->isBackupStale;
  // The new copy shares the wait, so it is made before it is known to be good.
  const salicon_status copied =
      hasBackup ? copyState(context, 1 - rollback->half, /*toHost=*/true) : SALICON_OK;
  salicon_status status = awaitChecks(context);
  if (status == SALICON_OK) status = copied;
  if (status == SALICON_OK && !(isLastAbandoned && rollback->includesLast)) {
    rollback->half = 1 - rollback->half;
    return SALICON_OK;
  }
  // Earlier runs that succeeded still count, and the old copy is from before them.
  const bool isBackupDue = status != SALICON_OK || runs == 1;
  rollback->isLost = !(hasBackup && isBackupDue && restore(context));
  return status;
}
