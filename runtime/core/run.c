// A run from start to end, the same way for every target. Nothing here allocates.
#include "runtime/core/run.h"

#include <string.h>

#include "runtime/core/access.h"
#include "runtime/core/call.h"
#include "runtime/core/checks.h"
#include "runtime/core/functions.h"
#include "runtime/core/program.h"
#include "runtime/core/rollback.h"
#include "runtime/core/sequences.h"
#include "runtime/core/state.h"
#include "runtime/core/status.h"
#include "runtime/core/steps.h"

/// Copies a host tensor to or from the memory that stands in for it.
static salicon_status stage(salicon_context* context, const Call* call, size_t port, bool waits) {
  const salicon_tensor* tensor = tensorAt(call, port);
  const uint64_t bytes = (uint64_t)context->values[entryOf(call)->ports[port].size.bytes];
  if (!context->staging || tensor->location != SALICON_HOST || bytes == 0 || namesSlots(call, port))
    return SALICON_OK;
  const Transfer transfer = {context->addresses[port], tensor->data, bytes,
                             .toHost = port >= call->inputCount};
  // A plain copy is quickest for a caller who waits anyway, and only that can be replayed.
  return (waits || context->isCaptured ? queueCopy : queueTransfer)(context->queue, &transfer);
}

static salicon_status submit(salicon_context* context, const Call* call, bool waits) {
  // Runs that share a wait share the checks, so that the wait reports a failure in any of them.
  if (!context->pending || context->isCaptured) TRY(clearChecks(context));
  context->pending = true;

  for (size_t port = 0; port < call->inputCount; ++port) TRY(stage(context, call, port, waits));
  TRY(writeSequenceTable(context, call));
  restartSequences(context, call);
  TRY(walkSteps(context, entryOf(call)));
  TRY(finalizeShapes(context, call));
  for (size_t port = call->inputCount; port < call->inputCount + call->outputCount; ++port) {
    TRY(stage(context, call, port, waits));
  }
  if (context->isCaptured) TRY(captureChecks(context));
  return advanceSequences(context, call);
}

/// A later sequence's part of a device tensor need not be aligned, and then goes through the memory
/// that stands in for a host tensor.
static void* alignedPlace(const salicon_context* context, const salicon_tensor* part, size_t port) {
  const bool isAligned =
      part->location != SALICON_DEVICE || (uintptr_t)part->data % kDeviceTensorAlignment == 0;
  return isAligned ? part->data : context->staging[port].memory;
}

static salicon_status submitPart(salicon_context* context, const Call* part, uint64_t outputBytes,
                                 bool waits) {
  salicon_tensor inputs[2] = {part->inputs[0], part->inputs[part->inputCount - 1]};
  salicon_tensor output = *part->outputs;
  inputs[0].data = alignedPlace(context, inputs, 0);
  output.data = alignedPlace(context, &output, part->inputCount);
  const Call aligned = {part->plan, 0, inputs, part->inputCount, &output, 1};
  TRY(bindShapes(context, &aligned));
  TRY(bindMemory(context, &aligned));
  if (inputs[0].data != part->inputs->data) {
    TRY(queueCopyWithin(context->queue, inputs[0].data, part->inputs->data,
                        (uint64_t)inputs[0].shape[1] * entryOf(part)->ports[0].elementBytes));
  }
  TRY(submit(context, &aligned, waits));
  memcpy(part->outputs->shape, output.shape, sizeof output.shape);
  if (output.data == part->outputs->data) return SALICON_OK;
  return queueCopyWithin(context->queue, part->outputs->data, output.data, outputBytes);
}

/// Takes one sequence after another, each in chunks. Such a call has the tokens, perhaps the slots,
/// and one output.
static salicon_status submitChunks(salicon_context* context, const Call* call, bool waits) {
  const salicon_tensor* whole = call->inputs;
  const int64_t bytes = entryOf(call)->ports[0].elementBytes;
  const int64_t most = call->plan->chunkTokens;
  const int64_t step = most - most % (kDeviceTensorAlignment / bytes);
  const int64_t outputBytes =
      context->values[entryOf(call)->ports[call->inputCount].size.bytes] / whole->shape[0];
  salicon_tensor inputs[2] = {*whole, call->inputs[call->inputCount - 1]};
  salicon_tensor output = *call->outputs;
  const Call part = {
      call->plan, 0, inputs, call->inputCount, hasSlots(call) ? &output : call->outputs, 1};
  inputs[0].shape[0] = inputs[1].shape[0] = 1;
  for (int64_t sequence = 0; sequence < whole->shape[0]; ++sequence) {
    for (int64_t first = 0; first < whole->shape[1]; first += step) {
      inputs[0].data = (char*)whole->data + (sequence * whole->shape[1] + first) * bytes;
      inputs[0].shape[1] = whole->shape[1] - first < step ? whole->shape[1] - first : step;
      TRY(submitPart(context, &part, (uint64_t)outputBytes, waits));
    }
    inputs[1].data = (int64_t*)inputs[1].data + 1;
    output.data = (char*)output.data + outputBytes;
  }
  return SALICON_OK;
}

static salicon_status submitWhole(salicon_context* context, const Call* call, bool waits) {
  const SaliconPlan* plan = call->plan;
  if (call->entry > 0 || plan->chunkTokens == 0) return submit(context, call, waits);
  const int64_t* shape = call->inputs->shape;
  if (shape[1] <= plan->chunkTokens && shape[0] * shape[1] <= plan->allChunkTokens) {
    return submit(context, call, waits);
  }
  const size_t heldBytes = heldCountOf(plan) * sizeof *context->held;
  memcpy(context->heldBeforeChunks, context->held, heldBytes);
  const salicon_status status = submitChunks(context, call, waits);
  if (status != SALICON_OK) memcpy(context->held, context->heldBeforeChunks, heldBytes);
  return status;
}

static salicon_status finish(salicon_context* context, bool isLastAbandoned) {
  const salicon_status status = awaitAndRollBack(context, isLastAbandoned);
  commitState(context, status == SALICON_OK);
  context->pending = false;
  return status;
}

/// Ends a run that failed part way. The caller is free to release its buffers, so nothing may still
/// be using them. A failed check came first, and may be the cause, so it is what gets reported.
static salicon_status abandon(salicon_context* context, salicon_status status) {
  const salicon_message cause = context->error;
  if (context->pending && finish(context, /*isLastAbandoned=*/true) == SALICON_CHECK_FAILED)
    return SALICON_CHECK_FAILED;
  context->error = cause;
  return status;
}

/// Refuses a run that would spoil the caller's capture or be wrong in its replays, or fault and so
/// end the CUDA context that the whole process shares.
static salicon_status admit(salicon_context* context, const Call* call) {
  TRY(queueIsCaptured(context->queue, &context->isCaptured));
  // Memory that is allocated within a capture does not exist yet.
  if (!context->isCaptured) return checkDeviceMemory(context, call);
  TRY(checkStateReplays(context, entryOf(call)));
  if (!context->observer && !waitsForData(entryOf(call)->steps)) return SALICON_OK;
  return fail(&context->error, SALICON_INVALID_ARGUMENT,
              "the stream is being captured, and a run %s must wait for the GPU",
              context->observer ? "with an observer" : "in which data decides a step");
}

static salicon_status start(salicon_context* context, const Call* call, void* stream, bool waits) {
  void* const earlierStream = context->stream;
  const bool wasPending = context->pending;
  useStream(context, stream);
  salicon_status status = admit(context, call);
  if (status == SALICON_OK) {
    context->rollback.includesLast = false;
    status = submitWhole(context, call, waits);
    if (!context->isCaptured) return status == SALICON_OK ? status : abandon(context, status);
    noteCapture(context);
    if (!wasPending) commitState(context, status == SALICON_OK);
  }
  // Nothing has run, so a wait is still for the earlier runs alone.
  useStream(context, earlierStream);
  context->pending = wasPending;
  return status;
}

/// It enters the device only once. A failure to enter it again for the wait would return while the
/// GPU is still writing the caller's outputs.
static salicon_status perform(salicon_context* context, const Call* call, void* stream,
                              bool waits) {
  TRY(checkStateIsSound(context));
  TRY(bindShapes(context, call));
  TRY(bindMemory(context, call));
  TRY(checkSequences(context, call));
  const Access access = context->plan->changesVariables[call->entry] ? kWrites : kReads;
  TRY(waits ? claimVariables(context, access) : claimVariablesOnStream(context, access, stream));
  Visit visit;
  TRY(deviceEnter(context->device, &visit, &context->error));
  salicon_status status = start(context, call, stream, waits);
  if (status == SALICON_OK && waits) status = finish(context, /*isLastAbandoned=*/false);
  deviceLeave(context->device, visit);
  return status;
}

static salicon_status finishUnlessCaptured(salicon_context* context) {
  TRY(queueIsCaptured(context->queue, &context->isCaptured));
  if (!context->isCaptured) return finish(context, /*isLastAbandoned=*/false);
  return fail(&context->error, SALICON_INVALID_ARGUMENT,
              "the stream is being captured\n  try: wait before the capture, or after it");
}

salicon_status waitForRuns(salicon_context* context) {
  if (!context->pending) return SALICON_OK;
  Visit visit;
  TRY(deviceEnter(context->device, &visit, &context->error));
  const salicon_status status = finishUnlessCaptured(context);
  deviceLeave(context->device, visit);
  return status;
}

static salicon_status run(salicon_context* context, const Call* call) {
  // Earlier runs may be on another stream, and they use the same arena.
  TRY(waitForRuns(context));
  return perform(context, call, queueOwnStream(context->queue), /*waits=*/true);
}

static salicon_status reset(salicon_context* context) {
  TRY(waitForRuns(context));
  Visit visit;
  TRY(deviceEnter(context->device, &visit, &context->error));
  uint32_t* captured = queueCapturedStatus(context->queue);
  if (captured) *captured = 0;
  const salicon_status status = resetState(context);
  deviceLeave(context->device, visit);
  return status;
}

salicon_status saliconOutputShapes(salicon_context* context, size_t entry,
                                   const salicon_tensor* inputs, size_t inputCount,
                                   salicon_tensor* outputs, size_t outputCount) {
  TRY(enterContext(context));
  const Call call = {context->plan, entry, inputs, inputCount, outputs, outputCount};
  return leaveContext(context, bindShapes(context, &call));
}

salicon_status saliconEnqueue(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                              size_t inputCount, salicon_tensor* outputs, size_t outputCount,
                              void* stream) {
  TRY(enterContext(context));
  const Call call = {context->plan, entry, inputs, inputCount, outputs, outputCount};
  return leaveContext(context, perform(context, &call, stream, /*waits=*/false));
}

salicon_status saliconWait(salicon_context* context) {
  TRY(enterContext(context));
  salicon_status status = waitForRuns(context);
  if (status == SALICON_OK) status = takeCapturedChecks(context);
  return leaveContext(context, status);
}

salicon_status saliconRun(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                          size_t inputCount, salicon_tensor* outputs, size_t outputCount) {
  TRY(enterContext(context));
  const Call call = {context->plan, entry, inputs, inputCount, outputs, outputCount};
  return leaveContext(context, run(context, &call));
}

salicon_status saliconReset(salicon_context* context) {
  TRY(enterContext(context));
  return leaveContext(context, reset(context));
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

salicon_status saliconInfer(salicon_context* context, size_t index, const void* const* data) {
  TRY(enterContext(context));
  const salicon_entry_info* entry = &context->plan->info.entries[index];
  salicon_tensor* inputs = context->tensors;
  salicon_tensor* outputs = inputs + entry->input_count;
  describeFixed(inputs, entry->inputs, data, entry->input_count);
  describeFixed(outputs, entry->outputs, data + entry->input_count, entry->output_count);
  const Call call = {context->plan,      index,   inputs,
                     entry->input_count, outputs, entry->output_count};
  return leaveContext(context, run(context, &call));
}
