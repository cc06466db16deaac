#include "runtime/core/steps.h"

#include "runtime/core/access.h"
#include "runtime/core/checks.h"
#include "runtime/core/clock.h"
#include "runtime/core/functions.h"
#include "runtime/core/program.h"
#include "runtime/core/rollback.h"
#include "runtime/core/status.h"

void* addressOf(const salicon_context* context, const SaliconArgument* argument) {
  if (argument->use == kSaliconSignals) return statusWord(context);
  if (argument->region == kSaliconPort) return context->addresses[argument->offset];
  const void* base = argument->region == kSaliconArena       ? context->arena
                     : argument->region == kSaliconState     ? context->state
                     : argument->region == kSaliconVariables ? context->variables
                                                             : deviceWeights(context->device);
  // Integer arithmetic, since a region that is empty has a null base.
  return (void*)((uintptr_t)base + argument->offset);
}

static const void* addressOfScalar(const salicon_context* context, const SaliconScalar* scalar) {
  return (const char*)addressOf(context, &scalar->buffer) + context->values[scalar->offset];
}

/// A failed check ends the run here: the zero that it yields could keep a loop going for ever.
static salicon_status fetch(salicon_context* context, const SaliconScalar* scalar, void* value,
                            size_t bytes) {
  TRY(queueFlush(context->queue));
  TRY(queueCopyOut(context->queue, value, addressOfScalar(context, scalar), bytes));
  return awaitChecks(context);
}

static bool isCudnns(const salicon_context* context, const SaliconLaunch* step) {
  // cuDNN does not promise that every engine can be captured.
  return context->callsCudnn && !context->isCaptured && context->plan->cudnn->takes(context, step);
}

static salicon_status startLaunch(salicon_context* context, const Launch* launch) {
  if (!isCudnns(context, launch->step) || queueHoldsCall(context->queue, launch->step)) {
    return queueLaunch(context->queue, launch);
  }
  TRY(queueFlush(context->queue));
  return context->plan->cudnn->run(context, launch->step, context->stream, &context->error);
}

typedef struct Observed {
  salicon_launch seen;
  salicon_context* context;
  const SaliconLaunch* step;
} Observed;

static salicon_status readArgument(const salicon_launch* seen, size_t index, uint64_t offset,
                                   void* host, uint64_t bytes) {
  const Observed* observed = (const Observed*)seen;
  if (!host || index >= observed->step->argumentCount) return SALICON_INVALID_ARGUMENT;
  const SaliconArgument* argument = &observed->step->arguments[index];
  if (offset > argument->bytes || bytes > argument->bytes - offset) return SALICON_INVALID_ARGUMENT;
  salicon_context* context = observed->context;
  TRY(queueCopyOut(context->queue, host, (char*)addressOf(context, argument) + offset, bytes));
  return queueWait(context->queue);
}

static salicon_status launchObserved(salicon_context* context, const Launch* launch) {
  TRY(queueWait(context->queue));
  const int64_t start = nanosecondsNow();
  TRY(startLaunch(context, launch));
  TRY(queueWait(context->queue));
  const SaliconLaunch* step = launch->step;
  const salicon_launch seen = {
      sizeof seen,
      step->index,
      isCudnns(context, step) ? "cuDNN" : context->plan->kernels[step->kernel].symbol,
      step->nodes,
      context->values[step->flops],
      context->values[step->bytes],
      secondsSince(start),
      readArgument};
  const Observed observed = {seen, context, step};
  context->observer(context->observerData, &observed.seen);
  return SALICON_OK;
}

salicon_status launchKernel(salicon_context* context, const SaliconLaunch* step) {
  const Launch launch = {step, context->values[step->tasks], context->arguments,
                         context->dimensions, context->values};
  if (launch.tasks <= 0) return SALICON_OK;
  if (step->overwritesState) noteOverwrite(context);
  for (size_t index = 0; index < step->argumentCount; ++index) {
    launch.arguments[index] = addressOf(context, &step->arguments[index]);
  }
  for (size_t index = 0; index < step->dimensions.count; ++index) {
    launch.dimensions[index] = context->values[step->dimensions.items[index]];
  }
  return context->observer ? launchObserved(context, &launch) : startLaunch(context, &launch);
}

static salicon_status readSymbol(salicon_context* context, const SaliconEntry* entry,
                                 const SaliconRead* step) {
  int64_t value = 0;
  TRY(fetch(context, &step->from, &value, sizeof value));
  TRY(checkBounds(&entry->symbols[step->symbol], value, step->origin, &context->error));
  setSymbol(entry, context->values, step->symbol, value);
  return SALICON_OK;
}

static salicon_status walk(salicon_context* context, const SaliconEntry* entry, SaliconSteps steps);

static salicon_status loop(salicon_context* context, const SaliconEntry* entry,
                           const SaliconLoop* step) {
  const int64_t tripCount = context->values[step->tripCount];
  for (int64_t iteration = 0; iteration < tripCount; ++iteration) {
    uint8_t goesOn = 1;
    if (step->condition) TRY(fetch(context, step->condition, &goesOn, sizeof goesOn));
    if (!goesOn) break;
    setSymbol(entry, context->values, step->index, iteration);
    TRY(walk(context, entry, step->body));
  }
  return SALICON_OK;
}

static salicon_status loopOnDevice(salicon_context* context, const SaliconEntry* entry,
                                   const SaliconStep* step) {
  const SaliconLoop* repeat = &step->loop;
  Decision decision = {kEntersLoop, step, .tripCount = context->values[repeat->tripCount],
                       .counter = addressOf(context, repeat->counter)};
  if (decision.tripCount <= 0) return SALICON_OK;
  if (repeat->condition) {
    decision.value = addressOfScalar(context, repeat->condition);
    if (context->plan->checkCount > 0) decision.status = statusWord(context);
  }
  TRY(queueDecide(context->queue, &decision));
  setSymbol(entry, context->values, repeat->index, -1);
  TRY(walk(context, entry, repeat->body));
  decision.kind = kRepeatsLoop;
  return queueDecide(context->queue, &decision);
}

/// Takes a read, its arms and the steps between.
static salicon_status branchOnDevice(salicon_context* context, const SaliconEntry* entry,
                                     const SaliconStep* step) {
  const SaliconRead* read = &step->read;
  const SaliconStep* arms = step + read->armsAfter;
  Decision decision = {kChoosesArm, step, addressOfScalar(context, &read->from)};
  for (int value = 0; value <= 1; ++value) {
    setSymbol(entry, context->values, read->symbol, value);
    for (size_t arm = 0; arm < kArms; ++arm) {
      if (context->values[arms[arm].branch.condition]) decision.masks[arm] |= 1U << value;
    }
  }
  TRY(queueDecide(context->queue, &decision));
  TRY(walk(context, entry, (SaliconSteps){step + 1, read->armsAfter - 1}));
  for (size_t arm = 0; arm < kArms; ++arm) {
    if (decision.masks[arm] != 0) TRY(walk(context, entry, arms[arm].branch.body));
  }
  return SALICON_OK;
}

static salicon_status take(salicon_context* context, const SaliconEntry* entry,
                           const SaliconStep* step) {
  switch (step->kind) {
    case kSaliconLaunch:
      return launchKernel(context, &step->launch);
    case kSaliconRead:
      return readSymbol(context, entry, &step->read);
    case kSaliconGuard:
      return checkShapeGuard(entry, context->values, &step->guard, &context->error);
    case kSaliconLoop:
      return step->loop.counter && queueDecides(context->queue, step)
                 ? loopOnDevice(context, entry, step)
                 : loop(context, entry, &step->loop);
    case kSaliconIf:
      break;
  }
  return context->values[step->branch.condition] ? walk(context, entry, step->branch.body)
                                                 : SALICON_OK;
}

static salicon_status walk(salicon_context* context, const SaliconEntry* entry,
                           SaliconSteps steps) {
  for (size_t index = 0; index < steps.count; ++index) {
    const SaliconStep* step = &steps.items[index];
    if (step->kind == kSaliconRead && step->read.armsAfter > 0 &&
        queueDecides(context->queue, step)) {
      TRY(branchOnDevice(context, entry, step));
      index += step->read.armsAfter + kArms - 1;
    } else {
      TRY(take(context, entry, step));
    }
  }
  return SALICON_OK;
}

salicon_status walkSteps(salicon_context* context, const SaliconEntry* entry) {
  // An observer waits for each kernel. A graph cannot be launched into a capture, where the kernels
  // join the caller's own graph.
  queueBeginSteps(context->queue, (size_t)(entry - context->plan->entries),
                  !context->observer && !context->isCaptured);
  return queueEndSteps(context->queue, walk(context, entry, entry->steps));
}

salicon_status saliconObserve(salicon_context* context, salicon_observer* observer, void* user) {
  TRY(enterContext(context));
  context->observer = observer;
  context->observerData = user;
  return leaveContext(context, SALICON_OK);
}
