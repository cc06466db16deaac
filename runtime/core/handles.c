// Creates and destroys models and contexts. All that a run needs is allocated from here.
#include "runtime/core/handles.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/access.h"
#include "runtime/core/functions.h"
#include "runtime/core/rollback.h"
#include "runtime/core/state.h"
#include "runtime/core/status.h"
#include "runtime/core/variables.h"

enum { kArenaAlignment = 128, kKnownFlags = SALICON_DEVICE_TENSORS_ONLY | SALICON_NO_GRAPH };

/// A caller built with an older header passes a shorter struct, and one built with a newer header
/// a longer one, which is fine as long as it leaves the new fields zero.
static salicon_status readOptions(const salicon_options* given, salicon_options* options,
                                  salicon_message* why) {
  *options = (salicon_options){0};
  if (!given) return SALICON_OK;
  if (given->size < sizeof given->size) {
    return fail(why, SALICON_INVALID_ARGUMENT, "set options.size to sizeof(salicon_options)");
  }
  memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);

  bool isKnown = (options->flags & ~(uint32_t)kKnownFlags) == 0;
  for (size_t byte = sizeof *options; isKnown && byte < given->size; ++byte) {
    isKnown = ((const unsigned char*)given)[byte] == 0;
  }
  if (!isKnown) {
    return fail(why, SALICON_INVALID_ARGUMENT, "an option is set that this library does not have");
  }
  if (options->threads < 0) {
    return fail(why, SALICON_INVALID_ARGUMENT, "the number of threads is %d", options->threads);
  }
  return SALICON_OK;
}

salicon_status saliconSupported(const salicon_options* given, salicon_message* why) {
  salicon_options options;
  TRY(readOptions(given, &options, why));
  const SaliconPlan* plan = NULL;
  return choosePlan(&options, &plan, why);
}

static salicon_status load(salicon_model* model, const salicon_options* options,
                           salicon_message* why) {
  TRY(weightsOpen(model->plan, options, &model->weights, why));
  TRY(deviceOpen(model->plan, options, model->weights.data, &model->device, why));
  TRY(createVariables(model, why));
  if (kDeviceHasOwnMemory) weightsClose(&model->weights);
  return SALICON_OK;
}

salicon_status saliconModelCreate(const salicon_options* given, salicon_model** result,
                                  salicon_message* why) {
  if (!result) return fail(why, SALICON_INVALID_ARGUMENT, "the place for the model is null");
  *result = NULL;
  salicon_options options;
  TRY(readOptions(given, &options, why));
  const SaliconPlan* plan = NULL;
  TRY(choosePlan(&options, &plan, why));

  salicon_model* model = calloc(1, sizeof *model);
  if (!model) return outOfHostMemory(why);
  model->plan = plan;
  model->claimsLock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  const salicon_status status = load(model, &options, why);
  if (status == SALICON_OK) {
    *result = model;
  } else {
    saliconModelDestroy(model);
  }
  return status;
}

void saliconModelDestroy(salicon_model* model) {
  if (!model || !isOwnPlan(model->plan)) return;
  destroyVariables(model);
  if (model->device) deviceClose(model->device);
  weightsClose(&model->weights);
  free(model);
}

const salicon_info* saliconModelInfo(const salicon_model* model) {
  return model && isOwnPlan(model->plan) ? &model->plan->info : NULL;
}

/// Never null for want of elements, so that null means failure.
static void* allocateArray(size_t count, size_t elementBytes) {
  return calloc(count ? count : 1, elementBytes);
}

static salicon_status allocateScratch(salicon_context* context) {
  const SaliconPlan* plan = context->plan;
  context->values = allocateArray(plan->maxProgramLength, sizeof(int64_t));
  context->addresses = (void**)allocateArray(plan->maxPorts, sizeof(void*));
  context->arguments = (void**)allocateArray(plan->maxArguments, sizeof(void*));
  context->tensors = allocateArray(plan->maxPorts, sizeof(salicon_tensor));
  context->dimensions = allocateArray(plan->maxDimensions, sizeof(int64_t));
  context->held = allocateArray(heldCountOf(plan), sizeof(int64_t));
  context->committed = allocateArray(heldCountOf(plan), sizeof(int64_t));
  context->heldBeforeChunks = allocateArray(heldCountOf(plan), sizeof(int64_t));
  context->sequences = allocateArray(plan->slotCount + heldCountOf(plan), sizeof(int64_t));
  const bool isComplete = context->values && context->addresses && context->arguments &&
                          context->tensors && context->dimensions && context->held &&
                          context->committed && context->heldBeforeChunks && context->sequences;
  return isComplete ? SALICON_OK : outOfHostMemory(&context->error);
}

static salicon_status allocateArena(salicon_context* context, const salicon_options* options) {
  const uint64_t bytes = context->plan->info.arena_bytes;
  if (options->arena) {
    if (options->arena_bytes < bytes) {
      return fail(&context->error, SALICON_BUFFER_TOO_SMALL,
                  "the arena has %" PRIu64 " bytes, and needs %" PRIu64, options->arena_bytes,
                  bytes);
    }
    if ((uintptr_t)options->arena % kArenaAlignment != 0) {
      return fail(&context->error, SALICON_INVALID_ARGUMENT, "the arena is not aligned to %d bytes",
                  kArenaAlignment);
    }
    context->arena = options->arena;
  } else if (bytes > 0) {
    void* memory = NULL;
    TRY(deviceAllocate(context->device, bytes, &memory, &context->error));
    context->arena = memory;
    context->ownsArena = true;
  }
  return SALICON_OK;
}

static salicon_status allocateState(salicon_context* context) {
  if (context->plan->info.state_bytes == 0) return SALICON_OK;
  void* memory = NULL;
  TRY(deviceAllocate(context->device, context->plan->info.state_bytes, &memory, &context->error));
  context->state = memory;
  return SALICON_OK;
}

/// The most that any entry holds at this port.
static uint64_t portBytes(const salicon_info* info, size_t port) {
  uint64_t most = 0;
  for (size_t index = 0; index < info->entry_count; ++index) {
    const salicon_entry_info* entry = &info->entries[index];
    if (port >= entry->input_count + entry->output_count) continue;
    const uint64_t bytes = port < entry->input_count
                               ? entry->inputs[port].max_bytes
                               : entry->outputs[port - entry->input_count].max_bytes;
    if (bytes > most) most = bytes;
  }
  return most;
}

static salicon_status allocateStaging(salicon_context* context) {
  context->staging = allocateArray(context->plan->maxPorts, sizeof(Staging));
  if (!context->staging) return outOfHostMemory(&context->error);
  for (size_t port = 0; port < context->plan->maxPorts; ++port) {
    Staging* staging = &context->staging[port];
    staging->bytes = portBytes(&context->plan->info, port);
    if (staging->bytes == 0) continue;
    TRY(deviceAllocate(context->device, staging->bytes, &staging->memory, &context->error));
  }
  return SALICON_OK;
}

static salicon_status acquire(salicon_context* context, const salicon_options* options) {
  TRY(allocateScratch(context));
  TRY(allocateArena(context, options));
  TRY(allocateState(context));
  TRY(allocateBackup(context));
  if (kDeviceHasOwnMemory && !(options->flags & SALICON_DEVICE_TENSORS_ONLY)) {
    TRY(allocateStaging(context));
  }
  context->queueOptions = (salicon_options){.threads = options->threads, .flags = options->flags};
  TRY(queueCreate(context->device, options, &context->queue, &context->error));
  context->seed = options->seed;
  TRY(resetState(context));
  if (context->plan->cudnn) TRY(context->plan->cudnn->choose(context));
  return options->flags & SALICON_NO_GRAPH ? SALICON_OK : queuePrepare(context->queue, context);
}

static void release(salicon_context* context) {
  if (context->pending) queueWait(context->queue);
  if (context->choices) context->plan->cudnn->release(context);
  if (context->queue) queueDestroy(context->queue);
  for (size_t port = 0; context->staging && port < context->plan->maxPorts; ++port) {
    const Staging* staging = &context->staging[port];
    if (staging->memory) deviceFree(context->device, staging->memory, staging->bytes);
  }
  if (context->state) deviceFree(context->device, context->state, context->plan->info.state_bytes);
  if (context->ownsArena) {
    deviceFree(context->device, context->arena, context->plan->info.arena_bytes);
  }
}

salicon_status saliconContextCreate(salicon_model* model, const salicon_options* given,
                                    salicon_context** result, salicon_message* why) {
  if (!result) return fail(why, SALICON_INVALID_ARGUMENT, "the place for the context is null");
  *result = NULL;
  if (!model || !isOwnPlan(model->plan)) {
    return fail(why, SALICON_INVALID_ARGUMENT, "the model is null, or another library's");
  }
  salicon_options options;
  TRY(readOptions(given, &options, why));

  salicon_context* context = calloc(1, sizeof *context);
  if (!context) return outOfHostMemory(why);
  context->plan = model->plan;
  useModel(context, model);
  Visit visit;
  salicon_status status = deviceEnter(context->device, &visit, &context->error);
  if (status == SALICON_OK) {
    status = acquire(context, &options);
    deviceLeave(context->device, visit);
  }
  if (status == SALICON_OK) {
    *result = context;
  } else {
    if (why) *why = context->error;
    saliconContextDestroy(context);
  }
  return status;
}

void saliconContextDestroy(salicon_context* context) {
  if (!isOwnContext(context)) return;
  Visit visit;
  // A device that cannot be entered has been shut down, and its memory went with it.
  if (deviceEnter(context->device, &visit, NULL) == SALICON_OK) {
    release(context);
    deviceLeave(context->device, visit);
  }
  releaseVariables(context);
  free(context->rollback.backup);
  free(context->staging);
  free(context->sequences);
  free(context->heldBeforeChunks);
  free(context->committed);
  free(context->held);
  free(context->dimensions);
  free(context->tensors);
  free((void*)context->arguments);
  free((void*)context->addresses);
  free(context->values);
  free(context);
}

const char* saliconChoices(const salicon_context* context) {
  return isOwnContext(context) && context->choicesText ? context->choicesText : "";
}

const char* saliconLastError(const salicon_context* context) {
  if (!isOwnContext(context)) return "the context is null, or another library's";
  return atomic_load(&context->wasBusy)
             ? "the context was in use by another call\n  try: a context for each thread"
             : context->error.text;
}
