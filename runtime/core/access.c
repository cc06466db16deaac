#include "runtime/core/access.h"

#include "runtime/core/status.h"

/// CU_STREAM_PER_THREAD, which is another stream in each thread.
enum { kPerThreadStream = 2 };

salicon_status enterContext(salicon_context* context) {
  if (!isOwnContext(context)) return SALICON_INVALID_ARGUMENT;
  if (!atomic_exchange_explicit(&context->isInUse, true, memory_order_acquire)) return SALICON_OK;
  // The message is the other thread's to write.
  atomic_store(&context->wasBusy, true);
  return SALICON_BUSY;
}

static void endCall(salicon_context* context) {
  if (context->claim.access == kNoAccess) return;
  if (!context->pending || !kDeviceHasOwnMemory) {
    releaseVariables(context);
    return;
  }
  pthread_mutex_lock(&context->model->claimsLock);
  context->claim.isInCall = false;
  pthread_mutex_unlock(&context->model->claimsLock);
}

salicon_status leaveContext(salicon_context* context, salicon_status status) {
  endCall(context);
  if (status != SALICON_OK) atomic_store(&context->wasBusy, false);
  atomic_store_explicit(&context->isInUse, false, memory_order_release);
  return status;
}

static salicon_status claim(salicon_context* context, Access access, bool isOrdered, void* stream) {
  if (context->plan->info.variable_count == 0) return SALICON_OK;
  salicon_model* model = context->model;
  Claim* own = &context->claim;
  pthread_mutex_lock(&model->claimsLock);
  bool conflicts = false;
  for (const Claim* other = model->claims; other; other = other->next) {
    const bool follows = isOrdered && !other->isInCall && other->stream == stream;
    conflicts |= other != own && (access == kWrites || other->access == kWrites) && !follows;
  }
  if (!conflicts) {
    if (own->access == kNoAccess) {
      own->next = model->claims;
      model->claims = own;
    }
    if (access > own->access) own->access = access;
    own->isInCall = true;
    own->stream = stream;
  }
  pthread_mutex_unlock(&model->claimsLock);
  if (!conflicts) return SALICON_OK;
  return fail(&context->error, SALICON_BUSY,
              "another context is %s the model's variables\n"
              "  try: let its call return first, and wait for what it has enqueued",
              access == kWrites ? "using" : "changing");
}

salicon_status claimVariables(salicon_context* context, Access access) {
  return claim(context, access, /*isOrdered=*/false, NULL);
}

salicon_status claimVariablesOnStream(salicon_context* context, Access access, void* stream) {
  return claim(context, access, (uintptr_t)stream != kPerThreadStream, stream);
}

void releaseVariables(salicon_context* context) {
  if (context->claim.access == kNoAccess) return;
  pthread_mutex_lock(&context->model->claimsLock);
  Claim** link = &context->model->claims;
  while (*link != &context->claim) link = &(*link)->next;
  *link = context->claim.next;
  context->claim.access = kNoAccess;
  pthread_mutex_unlock(&context->model->claimsLock);
}
