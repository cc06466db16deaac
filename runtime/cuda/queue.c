// A context's work on a GPU: a stream, and the graphs that its runs replay.
#include <stdlib.h>

#include "runtime/core/status.h"
#include "runtime/cuda/bounce.h"
#include "runtime/cuda/pointers.h"
#include "runtime/cuda/replay.h"

struct Queue {
  const Device* device;
  salicon_message* why;
  CUstream ownStream;
  CUstream stream;
  /// Null unless there are host tensors to copy.
  Bounce* bounce;
  /// Pinned. Null unless the library has checks.
  uint32_t* capturedStatus;
  Launcher* launcher;
  /// Both are null in a context without graphs. The second has an item for each entry.
  Captures* captures;
  Graphs* graphs;
  /// Its `graphs` is null unless a run is gathering launches.
  Replay replay;
  /// Whether steps are being taken, and whether their last work on the stream was a kernel. Only
  /// then may the next kernel start early: other work promises nothing to one that does.
  bool isInSteps;
  bool followsKernel;
};

static const Driver* driverOf(const Queue* queue) { return &queue->device->driver; }

/// After a failure the host lets go of memory that earlier work may still be using, as a copy does
/// its destination. So that work is waited for, unless it has only been captured.
static salicon_status check(const Queue* queue, CUresult result, const char* action) {
  const Driver* driver = driverOf(queue);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (result != CUDA_SUCCESS && queue->ownStream &&
      driver->cuStreamIsCapturing(queue->stream, &capture) == CUDA_SUCCESS &&
      capture == CU_STREAM_CAPTURE_STATUS_NONE) {
    driver->cuStreamSynchronize(queue->stream);
  }
  return driverCheck(driver, result, action, queue->why);
}

salicon_status queueCreate(Device* device, const salicon_options* options, Queue** result,
                           salicon_message* why) {
  const SaliconPlan* plan = device->plan;
  Queue* queue = calloc(1, sizeof(Queue));
  *result = queue;
  if (!queue) return outOfHostMemory(why);
  queue->device = device;
  queue->why = why;
  queue->launcher = launcherCreate(device);
  if (!queue->launcher) return outOfHostMemory(why);
  // A blocking stream, so that `run` comes after whatever the default stream is writing.
  TRY(check(queue, device->driver.cuStreamCreate(&queue->ownStream, CU_STREAM_DEFAULT),
            "creating a stream"));
  queue->stream = queue->ownStream;

  if (!(options->flags & SALICON_DEVICE_TENSORS_ONLY)) {
    TRY(check(queue, bounceCreate(device, &queue->bounce), "allocating pinned memory"));
  }
  if (plan->checkCount > 0) {
    void* word = NULL;
    TRY(check(queue, device->driver.cuMemAllocHost(&word, sizeof(uint32_t)),
              "allocating pinned memory"));
    queue->capturedStatus = word;
    *queue->capturedStatus = 0;
  }
  return SALICON_OK;
}

salicon_status queuePrepare(Queue* queue, salicon_context* context) {
  const SaliconPlan* plan = queue->device->plan;
  queue->captures = capturesCreate(queue->device, context);
  queue->graphs = calloc(plan->info.entry_count, sizeof(Graphs));
  if (!queue->captures || !queue->graphs) return outOfHostMemory(queue->why);
  for (size_t entry = 0; entry < plan->info.entry_count; ++entry) {
    const CUresult made =
        graphsCreate(queue->device, queue->launcher, queue->captures, &plan->entries[entry],
                     queue->ownStream, &queue->graphs[entry]);
    TRY(check(queue, made, "building the CUDA graph"));
  }
  return SALICON_OK;
}

void queueDestroy(Queue* queue) {
  for (size_t entry = 0; queue->graphs && entry < queue->device->plan->info.entry_count; ++entry) {
    graphsDestroy(queue->device, &queue->graphs[entry]);
  }
  if (queue->captures) capturesDestroy(queue->captures);
  if (queue->bounce) bounceDestroy(queue->bounce);
  if (queue->capturedStatus) driverOf(queue)->cuMemFreeHost(queue->capturedStatus);
  if (queue->ownStream) driverOf(queue)->cuStreamDestroy(queue->ownStream);
  if (queue->launcher) launcherDestroy(queue->launcher);
  free(queue->graphs);
  free(queue);
}

void* queueOwnStream(const Queue* queue) { return queue->ownStream; }

void queueUseStream(Queue* queue, void* stream) { queue->stream = stream; }

salicon_status queueIsCaptured(Queue* queue, bool* isCaptured) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = queue->stream == queue->ownStream
                              ? CUDA_SUCCESS
                              : driverOf(queue)->cuStreamIsCapturing(queue->stream, &capture);
  *isCaptured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
  return check(queue, result, "querying the stream");
}

uint32_t* queueCapturedStatus(Queue* queue) { return queue->capturedStatus; }

salicon_status queueCopyIn(Queue* queue, void* memory, const void* host, uint64_t bytes) {
  const CUresult result =
      driverOf(queue)->cuMemcpyHtoDAsync(toDevicePointer(memory), host, bytes, queue->stream);
  return check(queue, result, "copying to the GPU");
}

salicon_status queueCopyOut(Queue* queue, void* host, const void* memory, uint64_t bytes) {
  const CUresult result =
      driverOf(queue)->cuMemcpyDtoHAsync(host, toDevicePointer(memory), bytes, queue->stream);
  return check(queue, result, "copying from the GPU");
}

salicon_status queueCopyWithin(Queue* queue, void* to, const void* from, uint64_t bytes) {
  const CUresult result = driverOf(queue)->cuMemcpyDtoDAsync(
      toDevicePointer(to), toDevicePointer(from), bytes, queue->stream);
  return check(queue, result, "copying on the GPU");
}

salicon_status queueTransfer(Queue* queue, const Transfer* transfer) {
  bool pinned = false;
  TRY(check(queue, isPinned(queue->device, transfer->host, transfer->bytes, &pinned),
            "querying a tensor's address"));
  if (pinned) return queueCopy(queue, transfer);
  return check(queue, bounceTransfer(queue->bounce, transfer, queue->stream), "copying a tensor");
}

salicon_status queueClear(Queue* queue, void* memory, uint64_t bytes) {
  const CUresult result =
      driverOf(queue)->cuMemsetD8Async(toDevicePointer(memory), 0, bytes, queue->stream);
  return check(queue, result, "clearing GPU memory");
}

void queueBeginSteps(Queue* queue, size_t entry, bool mayGather) {
  queue->isInSteps = true;
  Graphs* graphs = mayGather && queue->graphs ? &queue->graphs[entry] : NULL;
  queue->replay = (Replay){queue->device, queue->launcher, graphs, queue->stream};
}

salicon_status queueFlush(Queue* queue) {
  queue->followsKernel = false;
  return check(queue, replayFlush(&queue->replay), "the run");
}

salicon_status queueEndSteps(Queue* queue, salicon_status status) {
  if (status == SALICON_OK) status = queueFlush(queue);
  queue->replay = (Replay){0};
  queue->isInSteps = queue->followsKernel = false;
  return status;
}

bool queueHoldsCall(const Queue* queue, const SaliconLaunch* step) {
  return queue->replay.graphs && replayHoldsCall(&queue->replay, step);
}

bool queueDecides(const Queue* queue, const SaliconStep* step) {
  return queue->replay.graphs && replayDecides(&queue->replay, step);
}

salicon_status queueDecide(Queue* queue, const Decision* decision) {
  return check(queue, replayDecision(&queue->replay, decision), "the run");
}

salicon_status queueLaunch(Queue* queue, const Launch* launch) {
  const char* symbol = queue->device->plan->kernels[launch->step->kernel].symbol;
  if (launch->tasks > INT32_MAX) {
    return fail(queue->why, SALICON_INVALID_SHAPE, "%s needs more blocks than a grid has", symbol);
  }
  if (queue->replay.graphs) return check(queue, replayLaunch(&queue->replay, launch), symbol);
  const CUresult result = launchNow(queue->launcher, launch, queue->stream, queue->followsKernel);
  queue->followsKernel = queue->isInSteps;
  return check(queue, result, symbol);
}

salicon_status queueWait(Queue* queue) {
  queue->followsKernel = false;
  TRY(check(queue, driverOf(queue)->cuStreamSynchronize(queue->stream), "the run"));
  if (queue->bounce) bounceRewind(queue->bounce);
  return SALICON_OK;
}
