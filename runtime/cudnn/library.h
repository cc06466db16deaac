#pragma once

#include <cudnn_graph.h>

#include "runtime/salicon.h"

#define SALICON_CUDNN_FUNCTIONS(X) \
  X(cudnnGetErrorString)           \
  X(cudnnCreate)                   \
  X(cudnnDestroy)                  \
  X(cudnnSetStream)                \
  X(cudnnBackendCreateDescriptor)  \
  X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendSetAttribute)      \
  X(cudnnBackendGetAttribute)      \
  X(cudnnBackendFinalize)          \
  X(cudnnBackendExecute)

/// cuDNN's functions, and a handle for one context.
typedef struct Cudnn {
#define SALICON_DECLARE(function) __typeof__ (&(function))(function);
  SALICON_CUDNN_FUNCTIONS(SALICON_DECLARE)
#undef SALICON_DECLARE
  cudnnHandle_t handle;
} Cudnn;

/// Needs a current CUDA context. The library stays loaded for the life of the process. `cudnn`
/// starts zeroed, and must be closed even if this fails.
salicon_status libraryOpen(Cudnn* cudnn, salicon_message* why);
void libraryClose(Cudnn* cudnn);

/// Returns from the calling function unless `call` gives CUDNN_STATUS_SUCCESS.
#define TRY_CUDNN(call)                              \
  do {                                               \
    const cudnnStatus_t tried = (call);              \
    if (tried != CUDNN_STATUS_SUCCESS) return tried; \
  } while (0)
