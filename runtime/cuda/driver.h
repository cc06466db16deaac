#pragma once

#include <cuda.h>

#include "runtime/core/tables.h"

// cuda.h defines many of these names as macros for a later version, such as cuMemAlloc_v2. The
// driver exports the old version too, with other argument types, so a name typed as a string would
// resolve silently to the wrong function. Each name and type here is expanded from the header.
#define SALICON_DRIVER_FUNCTIONS(X)    \
  X(cuInit)                            \
  X(cuDriverGetVersion)                \
  X(cuGetErrorString)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetAttribute)              \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuCtxPushCurrent)                  \
  X(cuCtxPopCurrent)                   \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuModuleLoadData)                  \
  X(cuModuleGetFunction)               \
  X(cuFuncSetAttribute)                \
  X(cuModuleUnload)                    \
  X(cuMemGetInfo)                      \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemAllocHost)                    \
  X(cuMemFreeHost)                     \
  X(cuPointerGetAttributes)            \
  X(cuMemcpyHtoDAsync)                 \
  X(cuMemcpyDtoHAsync)                 \
  X(cuMemcpyDtoDAsync)                 \
  X(cuMemsetD8Async)                   \
  X(cuStreamCreate)                    \
  X(cuStreamSynchronize)               \
  X(cuStreamDestroy)                   \
  X(cuStreamIsCapturing)               \
  X(cuStreamBeginCapture)              \
  X(cuStreamEndCapture)                \
  X(cuGraphGetNodes)                   \
  X(cuGraphNodeGetType)                \
  X(cuGraphAddChildGraphNode)          \
  X(cuGraphCreate)                     \
  X(cuGraphAddKernelNode)              \
  X(cuGraphInstantiate)                \
  X(cuGraphUpload)                     \
  X(cuGraphExecKernelNodeSetParams)    \
  X(cuGraphNodeSetEnabled)             \
  X(cuGraphLaunch)                     \
  X(cuGraphExecDestroy)                \
  X(cuGraphDestroy)                    \
  X(cuLaunchHostFunc)                  \
  X(cuLaunchKernelEx)

// Only some plans use these, so each is null if the driver lacks it.
#define SALICON_OPTIONAL_FUNCTIONS(X) \
  X(cuTensorMapEncodeTiled)           \
  X(cuTensorMapEncodeIm2col)          \
  SALICON_GRAPH_EXTENSIONS(X)

#if CUDA_VERSION >= 12030
#define SALICON_GRAPH_EXTENSIONS(X) \
  X(cuGraphAddNode_v2)              \
  X(cuGraphConditionalHandleCreate)
#else
#define SALICON_GRAPH_EXTENSIONS(X)
#endif

typedef struct Driver {
  /// The newest CUDA that it supports, as 13000 for 13.0.
  int version;
  bool hasGraphExtensions;
#define SALICON_DECLARE(function) __typeof__ (&(function))(function);
  SALICON_DRIVER_FUNCTIONS(SALICON_DECLARE)
  SALICON_OPTIONAL_FUNCTIONS(SALICON_DECLARE)
#undef SALICON_DECLARE
} Driver;

/// CUDA 12.3 brought programmatic edges, which a caller's capture of our launches needs too.
static inline bool hasProgrammaticEdges(const Driver* driver) {
  return driver->version >= 12030 && driver->hasGraphExtensions;
}

static inline bool hasConditionalNodes(const Driver* driver) {
  return hasProgrammaticEdges(driver) && driver->version >= 12040;
}

/// Returns from the calling function unless `call` gives CUDA_SUCCESS.
#define TRY_DRIVER(call)                     \
  do {                                       \
    const CUresult tried = (call);           \
    if (tried != CUDA_SUCCESS) return tried; \
  } while (0)

typedef struct Gpu {
  CUdevice handle;
  /// 80 for sm_80.
  int capability;
  int multiprocessors;
  /// The most that a block may have.
  int sharedBytes;
} Gpu;

/// Opens and initialises the driver, and finds the options' GPU. `cudaVersion` is that of the
/// toolkit that built the kernels. The driver stays loaded for the life of the process.
salicon_status driverOpen(int cudaVersion, const salicon_options* options, Driver* driver, Gpu* gpu,
                          salicon_message* why);

/// Says why the driver and the GPU cannot run the plan's kernels, if they cannot.
salicon_status checkCompatible(const SaliconPlan* plan, const Driver* driver, const Gpu* gpu,
                               salicon_message* why);

/// Turns the result of a call into a status, with a message that starts with `action`.
salicon_status driverCheck(const Driver* driver, CUresult result, const char* action,
                           salicon_message* why);
