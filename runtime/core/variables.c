#include "runtime/core/variables.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/core/access.h"
#include "runtime/core/functions.h"
#include "runtime/core/run.h"
#include "runtime/core/status.h"

/// The first values are in a mapped file. Once copied, they need not count as the process's memory.
static void forgetPages(const unsigned char* start, uint64_t bytes) {
  const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
  const uintptr_t first = ((uintptr_t)start + page - 1) / page * page;
  const uintptr_t end = ((uintptr_t)start + bytes) / page * page;
  if (first < end) madvise((void*)first, end - first, MADV_DONTNEED);
}

static salicon_status initialise(salicon_model* model, salicon_message* why) {
  const uint64_t bytes = model->plan->info.variables_bytes;
  void* memory = NULL;
  TRY(deviceAllocate(model->device, bytes, &memory, why));
  model->variables = memory;
  const unsigned char* initial = model->weights.data + model->plan->storedWeightsBytes;
  TRY(deviceFill(model->device, memory, bytes, initial, model->plan->initialBytes, why));
  forgetPages(initial, model->plan->initialBytes);
  return SALICON_OK;
}

salicon_status createVariables(salicon_model* model, salicon_message* why) {
  if (model->plan->info.variables_bytes == 0) return SALICON_OK;
  Visit visit;
  TRY(deviceEnter(model->device, &visit, why));
  const salicon_status status = initialise(model, why);
  deviceLeave(model->device, visit);
  return status;
}

void destroyVariables(salicon_model* model) {
  Visit visit;
  if (!model->variables || deviceEnter(model->device, &visit, NULL) != SALICON_OK) return;
  deviceFree(model->device, model->variables, model->plan->info.variables_bytes);
  deviceLeave(model->device, visit);
}

size_t findVariable(const salicon_info* info, const char* name) {
  size_t index = 0;
  while (index < info->variable_count && strcmp(info->variables[index].name, name) != 0) ++index;
  return index;
}

/// One of `to` and `from` is null, and stands for the variable.
static salicon_status copy(salicon_context* context, size_t index, uint64_t start, void* to,
                           const void* from, uint64_t bytes) {
  if (bytes == 0) return SALICON_OK;
  char* variable = context->variables + context->plan->variableOffsets[index] + start;
  Visit visit;
  TRY(deviceEnter(context->device, &visit, &context->error));
  Queue* queue = context->queue;
  useStream(context, queueOwnStream(queue));
  salicon_status status =
      to ? queueCopyOut(queue, to, variable, bytes) : queueCopyIn(queue, variable, from, bytes);
  if (status == SALICON_OK) status = queueWait(queue);
  deviceLeave(context->device, visit);
  return status;
}

salicon_status readVariable(salicon_context* context, size_t index, uint64_t start, void* host,
                            uint64_t bytes) {
  return copy(context, index, start, host, NULL, bytes);
}

salicon_status writeVariable(salicon_context* context, size_t index, uint64_t start,
                             const void* host, uint64_t bytes) {
  return copy(context, index, start, NULL, host, bytes);
}

static salicon_status prepareAccess(salicon_context* context, const char* name, const void* data,
                                    uint64_t bytes, size_t* index) {
  TRY(waitForRuns(context));
  salicon_message* why = &context->error;
  if (!name || (!data && bytes > 0)) {
    return fail(why, SALICON_INVALID_ARGUMENT, "the name or the data of a variable is null");
  }
  const salicon_info* info = &context->plan->info;
  *index = findVariable(info, name);
  if (*index == info->variable_count) {
    return fail(why, SALICON_INVALID_ARGUMENT, "the model has no variable '%s'", name);
  }
  const uint64_t size = info->variables[*index].max_bytes;
  if (bytes == size) return SALICON_OK;
  return fail(why, SALICON_INVALID_ARGUMENT, "variable '%s' has %" PRIu64 " bytes, not %" PRIu64,
              name, size, bytes);
}

static salicon_status readNamed(salicon_context* context, const char* name, void* data,
                                uint64_t bytes) {
  size_t index = 0;
  TRY(prepareAccess(context, name, data, bytes, &index));
  TRY(claimVariables(context, kReads));
  return readVariable(context, index, 0, data, bytes);
}

static salicon_status writeNamed(salicon_context* context, const char* name, const void* data,
                                 uint64_t bytes) {
  size_t index = 0;
  TRY(prepareAccess(context, name, data, bytes, &index));
  TRY(claimVariables(context, kWrites));
  return writeVariable(context, index, 0, data, bytes);
}

static salicon_status setLearningRate(salicon_context* context, size_t entry, float rate) {
  if (entry >= context->plan->info.entry_count || !context->plan->entries[entry].learningRate) {
    return fail(&context->error, SALICON_INVALID_ARGUMENT, "entry %zu is not a training step",
                entry);
  }
  if (!isfinite(rate) || rate < 0) {
    return fail(&context->error, SALICON_INVALID_ARGUMENT,
                "a learning rate is finite and not negative, and this is %g", (double)rate);
  }
  return writeNamed(context, context->plan->entries[entry].learningRate, &rate, sizeof rate);
}

static salicon_status findGradients(salicon_context* context, size_t entry, float** data,
                                    uint64_t* count) {
  TRY(waitForRuns(context));
  const SaliconPlan* plan = context->plan;
  if (!data || !count) return fail(&context->error, SALICON_INVALID_ARGUMENT, "a pointer is null");
  if (entry >= plan->info.entry_count || plan->entries[entry].gradientsBytes == 0) {
    return fail(&context->error, SALICON_INVALID_ARGUMENT,
                "entry %zu keeps no gradients\n  try: compile it with --split-step", entry);
  }
  *data = (void*)(context->variables + plan->entries[entry].gradientsOffset);
  *count = plan->entries[entry].gradientsBytes / sizeof(float);
  return SALICON_OK;
}

salicon_status saliconGradients(salicon_context* context, size_t entry, float** data,
                                uint64_t* count) {
  TRY(enterContext(context));
  return leaveContext(context, findGradients(context, entry, data, count));
}

salicon_status saliconReadVariable(salicon_context* context, const char* name, void* data,
                                   uint64_t bytes) {
  TRY(enterContext(context));
  return leaveContext(context, readNamed(context, name, data, bytes));
}

salicon_status saliconWriteVariable(salicon_context* context, const char* name, const void* data,
                                    uint64_t bytes) {
  TRY(enterContext(context));
  return leaveContext(context, writeNamed(context, name, data, bytes));
}

salicon_status saliconSetLearningRate(salicon_context* context, size_t entry, float rate) {
  TRY(enterContext(context));
  return leaveContext(context, setLearningRate(context, entry, rate));
}
