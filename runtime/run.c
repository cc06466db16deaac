// Walks the plan, the same way for every target. Nothing here allocates.
#include "runtime/call.h"
#include "runtime/functions.h"
#include "runtime/status.h"

static void* addressOf(const salicon_context* context, const SaliconArgument* argument) {
  if (argument->region == kSaliconPort) return context->addresses[argument->offset];
  // Integer arithmetic, since a region that is empty has a null base.
  const void* base =
      argument->region == kSaliconArena ? context->arena : deviceWeights(context->device);
  return (void*)((uintptr_t)base + argument->offset);
}

static void* statusWord(const salicon_context* context) {
  return context->arena + kSaliconPlan.statusWordOffset;
}

static salicon_status launchSteps(salicon_context* context, const SaliconEntry* entry) {
  for (size_t index = 0; index < entry->stepCount; ++index) {
    const SaliconStep* step = &entry->steps[index];
    const Launch launch = {.step = step,
                           .tasks = context->values[step->tasks],
                           .arguments = context->arguments,
                           .dimensions = context->values,
                           .dimensionCount = entry->dimensionCount};
    if (launch.tasks <= 0) continue;
    for (uint32_t argument = 0; argument < step->argumentCount; ++argument) {
      launch.arguments[argument] = addressOf(context, &step->arguments[argument]);
    }
    TRY(queueLaunch(context->queue, &launch));
  }
  return SALICON_OK;
}

static bool needsCopy(const salicon_context* context, const Call* call, size_t port) {
  return context->staging && tensorAt(call, port)->location == SALICON_HOST &&
         bytesAt(context, call, port) > 0;
}

static salicon_status submit(salicon_context* context, const Call* call) {
  Queue* queue = context->queue;
  // Runs that share a wait share the word, so that the wait reports a failure in any of them.
  if (kSaliconPlan.checkCount > 0 && !context->pending) {
    TRY(queueClearWord(queue, statusWord(context)));
  }
  context->pending = true;

  for (size_t port = 0; port < call->inputCount; ++port) {
    if (!needsCopy(context, call, port)) continue;
    TRY(queueCopyIn(queue, context->addresses[port], tensorAt(call, port)->data,
                    bytesAt(context, call, port)));
  }
  TRY(launchSteps(context, &kSaliconPlan.entries[call->entry]));
  for (size_t port = call->inputCount; port < call->inputCount + call->outputCount; ++port) {
    if (!needsCopy(context, call, port)) continue;
    TRY(queueCopyOut(queue, tensorAt(call, port)->data, context->addresses[port],
                     bytesAt(context, call, port)));
  }
  return SALICON_OK;
}

static salicon_status finish(salicon_context* context) {
  uint32_t failed = 0;
  if (kSaliconPlan.checkCount > 0) {
    TRY(queueCopyOut(context->queue, &failed, statusWord(context), sizeof failed));
  }
  TRY(queueWait(context->queue));
  if (failed == 0) return SALICON_OK;
  if (failed > kSaliconPlan.checkCount) {
    return fail(&context->error, SALICON_DEVICE_ERROR, "the arena was overwritten during the run");
  }
  return fail(&context->error, SALICON_CHECK_FAILED, "%s", kSaliconPlan.checkMessages[failed - 1]);
}

salicon_status saliconOutputShapes(salicon_context* context, size_t entry,
                                   const salicon_tensor* inputs, size_t inputCount,
                                   salicon_tensor* outputs, size_t outputCount) {
  if (!isOwnContext(context)) return SALICON_INVALID_ARGUMENT;
  return bindShapes(context, &(Call){entry, inputs, inputCount, outputs, outputCount});
}

salicon_status saliconEnqueue(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                              size_t inputCount, salicon_tensor* outputs, size_t outputCount,
                              void* stream) {
  if (!isOwnContext(context)) return SALICON_INVALID_ARGUMENT;
  const Call call = {entry, inputs, inputCount, outputs, outputCount};
  TRY(bindShapes(context, &call));
  TRY(bindMemory(context, &call));

  TRY(deviceEnter(context->device, &context->error));
  queueUseStream(context->queue, stream);
  const salicon_status status = submit(context, &call);
  if (status != SALICON_OK) {
    // The caller is free to release its buffers, so nothing may still be using them.
    const salicon_message cause = context->error;
    queueWait(context->queue);
    context->error = cause;
    context->pending = false;
  }
  deviceLeave(context->device);
  return status;
}

salicon_status saliconWait(salicon_context* context) {
  if (!isOwnContext(context)) return SALICON_INVALID_ARGUMENT;
  if (!context->pending) return SALICON_OK;
  TRY(deviceEnter(context->device, &context->error));
  const salicon_status status = finish(context);
  context->pending = false;
  deviceLeave(context->device);
  return status;
}

salicon_status saliconRun(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                          size_t inputCount, salicon_tensor* outputs, size_t outputCount) {
  // Earlier runs may be on another stream, and they use the same arena.
  TRY(saliconWait(context));
  TRY(saliconEnqueue(context, entry, inputs, inputCount, outputs, outputCount,
                     queueOwnStream(context->queue)));
  return saliconWait(context);
}

static void describeFixed(salicon_tensor* tensors, const salicon_tensor_info* infos,
                          const void* const* data, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    const salicon_tensor_info* info = &infos[index];
    salicon_tensor* tensor = &tensors[index];
    tensor->data = (void*)data[index];
    tensor->capacity = info->max_bytes;
    tensor->type = info->type;
    tensor->rank = info->rank;
    for (int32_t axis = 0; axis < info->rank; ++axis) tensor->shape[axis] = info->shape[axis].max;
  }
}

salicon_status saliconInfer(salicon_context* context, const void* const* data) {
  if (!isOwnContext(context)) return SALICON_INVALID_ARGUMENT;
  const salicon_entry_info* entry = &kSaliconPlan.info.entries[0];
  salicon_tensor* inputs = context->tensors;
  salicon_tensor* outputs = inputs + entry->input_count;
  describeFixed(inputs, entry->inputs, data, entry->input_count);
  describeFixed(outputs, entry->outputs, data + entry->input_count, entry->output_count);
  return saliconRun(context, 0, inputs, entry->input_count, outputs, entry->output_count);
}
