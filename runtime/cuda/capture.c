#include "runtime/cuda/capture.h"

#include <stdlib.h>

typedef struct Capture {
  bool wasTried;
  CUgraph graph;
} Capture;

struct Captures {
  const Device* device;
  salicon_context* context;
  /// It does not block, or a capture would fail other threads' use of the default stream.
  CUstream stream;
  Capture calls[];
};

Captures* capturesCreate(const Device* device, salicon_context* context) {
  Captures* captures =
      calloc(1, sizeof(Captures) + device->plan->externalCallCount * sizeof(Capture));
  if (!captures) return NULL;
  captures->device = device;
  captures->context = context;
  return captures;
}

void capturesDestroy(Captures* captures) {
  const Driver* driver = &captures->device->driver;
  for (size_t index = 0; index < captures->device->plan->externalCallCount; ++index) {
    if (captures->calls[index].graph) driver->cuGraphDestroy(captures->calls[index].graph);
  }
  if (captures->stream) driver->cuStreamDestroy(captures->stream);
  free(captures);
}

bool isExternal(const Captures* captures, const SaliconLaunch* step) {
  return step->externalCall && captures->device->plan->cudnn->takes(captures->context, step);
}

/// A graph would keep the pointers that it was captured with.
static bool touchesCallersTensor(const SaliconConvolution* call) {
  for (int64_t id = 0; id < kSaliconConvolutionTensors; ++id) {
    if (hasTensor(call, id) && call->tensors[id].buffer.region == kSaliconPort) return true;
  }
  return false;
}

/// A copy or a host function may use host memory that was only the call's for its duration.
static bool staysOnGpu(const Driver* driver, CUgraph graph) {
  enum { kMostNodes = 32 };
  CUgraphNode nodes[kMostNodes];
  size_t count = 0;
  if (driver->cuGraphGetNodes(graph, NULL, &count) != CUDA_SUCCESS || count == 0 ||
      count > kMostNodes || driver->cuGraphGetNodes(graph, nodes, &count) != CUDA_SUCCESS) {
    return false;
  }
  for (size_t index = 0; index < count; ++index) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_HOST;
    driver->cuGraphNodeGetType(nodes[index], &type);
    if (type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMSET &&
        type != CU_GRAPH_NODE_TYPE_EMPTY) {
      return false;
    }
  }
  return true;
}

static CUgraph record(Captures* captures, const SaliconLaunch* step) {
  const Driver* driver = &captures->device->driver;
  if ((!captures->stream &&
       driver->cuStreamCreate(&captures->stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) ||
      driver->cuStreamBeginCapture(captures->stream, CU_STREAM_CAPTURE_MODE_RELAXED) !=
          CUDA_SUCCESS) {
    return NULL;
  }
  const salicon_status status =
      captures->device->plan->cudnn->run(captures->context, step, captures->stream, NULL);
  CUgraph graph = NULL;
  if (driver->cuStreamEndCapture(captures->stream, &graph) != CUDA_SUCCESS) return NULL;
  if (status == SALICON_OK && staysOnGpu(driver, graph)) return graph;
  driver->cuGraphDestroy(graph);
  return NULL;
}

CUgraph captureCall(Captures* captures, const SaliconLaunch* step) {
  Capture* call = &captures->calls[step->externalCall->index];
  if (!call->wasTried && !touchesCallersTensor(step->externalCall))
    call->graph = record(captures, step);
  call->wasTried = true;
  return call->graph;
}
