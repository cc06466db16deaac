// Decides, for each of the plan's external calls, between cuDNN and the generated kernel.
// Nothing that cuDNN does wrong here fails the context: the kernel runs instead.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/core/clock.h"
#include "runtime/core/program.h"
#include "runtime/core/status.h"
#include "runtime/core/steps.h"
#include "runtime/cudnn/operation.h"

enum { kPlansTimed = 3, kTrials = 3, kLaunchesOfTrial = 8, kLineBytes = 512 };

/// A call that cuDNN has taken has a plan.
typedef struct Choice {
  Operation* operation;
  cudnnBackendDescriptor_t plan;
} Choice;

typedef struct Choices {
  Cudnn cudnn;
  /// Why cuDNN cannot be used at all, or "".
  salicon_message absence;
  char* text;
  size_t textBytes;
  Choice items[];
} Choices;

static bool takes(const salicon_context* context, const SaliconLaunch* step) {
  const Choices* choices = context->choices;
  return step->externalCall && choices->items[step->externalCall->index].plan;
}

static char* elementAt(const salicon_context* context, const SaliconConvolutionTensor* tensor,
                       int64_t offsetBytes) {
  return (char*)addressOf(context, &tensor->buffer) + tensor->start + offsetBytes;
}

static cudnnStatus_t execute(salicon_context* context, const SaliconConvolution* convolution,
                             Choice choice, void* stream) {
  const Choices* choices = context->choices;
  // Every time, since a new stream can have the address of one that has been destroyed.
  TRY_CUDNN(choices->cudnn.cudnnSetStream(choices->cudnn.handle, stream));
  void* addresses[kSaliconConvolutionTensors] = {0};
  for (int64_t id = 0; id < kSaliconConvolutionTensors; ++id) {
    if (hasTensor(convolution, id))
      addresses[id] = elementAt(context, &convolution->tensors[id], 0);
  }
  return operationRun(choice.operation, choice.plan, addresses,
                      addressOf(context, &convolution->workspace));
}

static salicon_status runOn(salicon_context* context, const SaliconLaunch* step, Choice choice,
                            void* stream, salicon_message* why) {
  const cudnnStatus_t status = execute(context, step->externalCall, choice, stream);
  if (status == CUDNN_STATUS_SUCCESS) return SALICON_OK;
  const Choices* choices = context->choices;
  return fail(why, SALICON_DEVICE_ERROR, "cuDNN failed in %s: %s", step->nodes,
              choices->cudnn.cudnnGetErrorString(status));
}

static salicon_status runChoice(salicon_context* context, const SaliconLaunch* step,
                                Choice choice) {
  return runOn(context, step, choice, context->stream, &context->error);
}

static salicon_status run(salicon_context* context, const SaliconLaunch* step, void* stream,
                          salicon_message* why) {
  const Choices* choices = context->choices;
  return runOn(context, step, choices->items[step->externalCall->index], stream, why);
}

/// The time of one launch among several, on the host's clock, so that the cost of the call counts
/// too. With no plan it is the kernel's. The first trial also loads the code.
static salicon_status measure(salicon_context* context, const SaliconLaunch* step, Choice choice,
                              double* seconds) {
  *seconds = INFINITY;
  for (int trial = 0; trial < kTrials; ++trial) {
    TRY(queueWait(context->queue));
    const int64_t start = nanosecondsNow();
    for (int launch = 0; launch < kLaunchesOfTrial; ++launch) {
      TRY(choice.plan ? runChoice(context, step, choice) : launchKernel(context, step));
    }
    TRY(queueWait(context->queue));
    *seconds = fmin(*seconds, secondsSince(start) / kLaunchesOfTrial);
  }
  return SALICON_OK;
}

/// Gives the step zeros to read. Says in `hasMemory` whether its inputs and outputs have any.
static salicon_status clearBuffers(salicon_context* context, const SaliconLaunch* step,
                                   bool* hasMemory) {
  *hasMemory = true;
  for (size_t index = 0; index < step->argumentCount; ++index) {
    const SaliconArgument* argument = &step->arguments[index];
    if (argument->region == kSaliconPort) {
      *hasMemory = context->staging != NULL;
      if (!*hasMemory) return SALICON_OK;
      context->addresses[argument->offset] = context->staging[argument->offset].memory;
    } else if (argument->region != kSaliconArena) {
      continue;
    }
    TRY(queueClear(context->queue, addressOf(context, argument), argument->bytes));
  }
  return SALICON_OK;
}

/// cuDNN promises that ReLU keeps a NaN only in engines without tensor cores, so each is tried. The
/// buffers hold zeros, and one NaN goes in the first result's window.
static salicon_status keepsNaN(salicon_context* context, const SaliconLaunch* step, Choice choice,
                               bool* keeps) {
  const SaliconConvolution* convolution = step->externalCall;
  const SaliconConvolutionTensor* image = &convolution->tensors[kSaliconImage];
  const int64_t bytes = convolution->type == SALICON_F32 ? 4 : 2;
  int64_t offset = 0;
  *keeps = false;
  // Other contexts may be reading an image that is a weight or a variable.
  if (image->buffer.region != kSaliconArena && image->buffer.region != kSaliconPort)
    return SALICON_OK;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t dilation = convolution->dilations[axis];
    const int64_t place = (dilation - convolution->padBefore[axis] % dilation) % dilation;
    if (place >= image->shape[2 + axis]) return SALICON_OK;
    offset += place * image->strides[2 + axis] * bytes;
  }
  // All ones are a NaN of each type.
  const uint32_t nan = UINT32_MAX;
  uint32_t result = 0;
  char* pixel = elementAt(context, image, offset);
  TRY(queueCopyIn(context->queue, pixel, &nan, (uint64_t)bytes));
  TRY(runChoice(context, step, choice));
  TRY(queueCopyOut(context->queue, &result,
                   elementAt(context, &convolution->tensors[kSaliconResult], 0), (uint64_t)bytes));
  TRY(queueClear(context->queue, pixel, (uint64_t)bytes));
  TRY(queueWait(context->queue));
  const uint32_t infinity = convolution->type == SALICON_F32   ? 0x7F800000
                            : convolution->type == SALICON_F16 ? 0x7C00
                                                               : 0x7F80;
  *keeps = (result & (UINT32_MAX >> (33 - 8 * bytes))) > infinity;
  return SALICON_OK;
}

/// Sets `choice->plan` if cuDNN wins, and says why or why not. Fails only if the GPU does.
static salicon_status compare(salicon_context* context, const SaliconLaunch* step, Choice* choice,
                              salicon_message* why) {
  const Choices* choices = context->choices;
  bool hasMemory = false;
  TRY(clearBuffers(context, step, &hasMemory));
  if (!hasMemory) {
    return fail(why, SALICON_OK, "it cannot be timed in a context that takes only device tensors");
  }
  const cudnnStatus_t status =
      operationCreate(&choices->cudnn, step->externalCall, &choice->operation);
  if (status != CUDNN_STATUS_SUCCESS) {
    return fail(why, SALICON_OK, "cuDNN declined: %s", choices->cudnn.cudnnGetErrorString(status));
  }

  fail(why, SALICON_OK, "cuDNN has no engine that keeps the precision and fits the workspace");
  Choice best = {0};
  double bestSeconds = INFINITY;
  for (int timed = 0; timed < kPlansTimed; ++timed) {
    const Choice candidate = {choice->operation, operationNextPlan(choice->operation)};
    if (!candidate.plan) break;
    double seconds = 0;
    bool isFaithful = true;
    if (measure(context, step, candidate, &seconds) != SALICON_OK ||
        (step->externalCall->hasRelu &&
         keepsNaN(context, step, candidate, &isFaithful) != SALICON_OK)) {
      *why = context->error;
      TRY(queueWait(context->queue));
      context->error.text[0] = '\0';
    } else if (!isFaithful) {
      fail(why, SALICON_OK, "cuDNN's ReLU was not seen to keep a NaN");
    } else if (seconds < bestSeconds) {
      best = candidate;
      bestSeconds = seconds;
    }
  }
  if (!best.plan) return SALICON_OK;

  double kernelSeconds = 0;
  TRY(measure(context, step, (Choice){0}, &kernelSeconds));
  if (bestSeconds < kernelSeconds) *choice = best;
  return fail(why, SALICON_OK, "cuDNN took %.1f us, and the kernel %.1f us", 1e6 * bestSeconds,
              1e6 * kernelSeconds);
}

static salicon_status chooseFor(salicon_context* context, const SaliconLaunch* step) {
  Choices* choices = context->choices;
  Choice* choice = &choices->items[step->externalCall->index];
  salicon_message why = choices->absence;
  if (choices->cudnn.handle) TRY(compare(context, step, choice, &why));
  if (choice->plan) {
    context->callsCudnn = true;
  } else if (choice->operation) {
    operationDestroy(choice->operation);
    choice->operation = NULL;
  }
  choices->textBytes +=
      (size_t)snprintf(choices->text + choices->textBytes, kLineBytes, "%s\t%.200s\t%.256s\n",
                       choice->plan ? "cuDNN" : "kernel", step->nodes, why.text);
  return SALICON_OK;
}

static salicon_status chooseAmong(salicon_context* context, SaliconSteps steps) {
  for (size_t index = 0; index < steps.count; ++index) {
    const SaliconStep* step = &steps.items[index];
    if (step->kind == kSaliconIf) TRY(chooseAmong(context, step->branch.body));
    if (step->kind == kSaliconLoop) TRY(chooseAmong(context, step->loop.body));
    if (step->kind == kSaliconLaunch && step->launch.externalCall)
      TRY(chooseFor(context, &step->launch));
  }
  return SALICON_OK;
}

static salicon_status choose(salicon_context* context) {
  Choices* choices = calloc(1, sizeof(Choices) + context->plan->externalCallCount * sizeof(Choice));
  context->choices = choices;
  if (choices) choices->text = calloc(context->plan->externalCallCount, kLineBytes);
  if (!choices || !choices->text) return outOfHostMemory(&context->error);
  context->choicesText = choices->text;
  libraryOpen(&choices->cudnn, &choices->absence);

  useStream(context, queueOwnStream(context->queue));
  for (size_t entry = 0; entry < context->plan->info.entry_count; ++entry) {
    runProgram(&context->plan->entries[entry], context->values);
    TRY(chooseAmong(context, context->plan->entries[entry].steps));
  }
  return queueWait(context->queue);
}

static void release(salicon_context* context) {
  Choices* choices = context->choices;
  for (size_t index = 0; index < context->plan->externalCallCount; ++index) {
    if (choices->items[index].operation) operationDestroy(choices->items[index].operation);
  }
  libraryClose(&choices->cudnn);
  free(choices->text);
  free(choices);
}

const SaliconCudnn kSaliconCudnn = {choose, release, takes, run};
