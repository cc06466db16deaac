#include "runtime/core/checks.h"

#include "runtime/core/status.h"

void* statusWord(const salicon_context* context) {
  return (uint32_t*)(context->arena + context->plan->statusWordOffset) + context->isCaptured;
}

salicon_status clearChecks(salicon_context* context) {
  if (context->plan->checkCount == 0) return SALICON_OK;
  return queueClear(context->queue, statusWord(context), sizeof(uint32_t));
}

static salicon_status reportCheck(salicon_context* context, uint32_t failed) {
  if (failed == 0) return SALICON_OK;
  if (failed > context->plan->checkCount) {
    return fail(&context->error, SALICON_DEVICE_ERROR, "the arena was overwritten during the run");
  }
  const SaliconCheck* check = &context->plan->checks[failed - 1];
  return fail(&context->error, check->status, "%s", check->message);
}

salicon_status awaitChecks(salicon_context* context) {
  uint32_t failed = 0;
  if (context->plan->checkCount > 0) {
    TRY(queueCopyOut(context->queue, &failed, statusWord(context), sizeof failed));
  }
  TRY(queueWait(context->queue));
  return reportCheck(context, failed);
}

salicon_status captureChecks(salicon_context* context) {
  uint32_t* word = queueCapturedStatus(context->queue);
  return word ? queueCopyOut(context->queue, word, statusWord(context), sizeof *word) : SALICON_OK;
}

salicon_status takeCapturedChecks(salicon_context* context) {
  uint32_t* word = queueCapturedStatus(context->queue);
  if (!word || *word == 0) return SALICON_OK;
  const uint32_t failed = *word;
  *word = 0;
  return reportCheck(context, failed);
}
