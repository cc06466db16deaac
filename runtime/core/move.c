// Moves a context to a model with other weights.
#include "runtime/core/access.h"
#include "runtime/core/functions.h"
#include "runtime/core/run.h"
#include "runtime/core/status.h"

/// A queue's graphs hold the addresses of its model's weights and kernels, so it is made again.
static salicon_status replaceQueue(salicon_context* context, salicon_model* model) {
  salicon_model* oldModel = context->model;
  Queue* oldQueue = context->queue;
  const salicon_options* options = &context->queueOptions;
  useModel(context, model);
  context->queue = NULL;
  salicon_status status = queueCreate(context->device, options, &context->queue, &context->error);
  if (status == SALICON_OK && !(options->flags & SALICON_NO_GRAPH)) {
    status = queuePrepare(context->queue, context);
  }
  Queue* unused = status == SALICON_OK ? oldQueue : context->queue;
  if (status != SALICON_OK) {
    useModel(context, oldModel);
    context->queue = oldQueue;
  }
  if (unused) queueDestroy(unused);
  useStream(context, queueOwnStream(context->queue));
  return status;
}

static salicon_status move(salicon_context* context, salicon_model* model) {
  if (!model || !isOwnPlan(model->plan)) {
    return fail(&context->error, SALICON_INVALID_ARGUMENT,
                "the model is null, or another library's");
  }
  if (model->plan != context->plan || !deviceIsSame(model->device, context->device)) {
    return fail(&context->error, SALICON_INVALID_ARGUMENT,
                "the model is on another device than the context");
  }
  TRY(waitForRuns(context));
  if (model == context->model) return SALICON_OK;
  releaseVariables(context);
  Device* device = context->device;
  Visit visit;
  TRY(deviceEnter(device, &visit, &context->error));
  const salicon_status status = replaceQueue(context, model);
  deviceLeave(device, visit);
  return status;
}

salicon_status saliconMoveContext(salicon_context* context, salicon_model* model) {
  TRY(enterContext(context));
  return leaveContext(context, move(context, model));
}
