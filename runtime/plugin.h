// <salicon/plugin.h>: custom operators, for `saliconc --plugin FILE`. See docs/plugins.md.
//
//   SALICON_OPERATOR(twice, "operator com.example.Twice; input f32[n]; output f32[n];") {
//     const float* x = (const float*)call->inputs[0].data;
//     float* y = (float*)call->outputs[0].data;
//     for (int64_t i = call->thread; i < call->inputs[0].size; i += call->threads) y[i] = 2 * x[i];
//     return 0;
//   }
#pragma once

#include "salicon.h"

#define SALICON_PLUGIN_VERSION 1

// Dense, row-major, and aligned to its element's size. A kernel must not write an input.
typedef struct salicon_operand {
  void* data;
  int32_t type;  // Such as SALICON_F32.
  int32_t rank;
  const int64_t* shape;
  int64_t size;  // In elements.
} salicon_operand;

// Only the fields of its declared kind are set.
typedef struct salicon_attribute {
  int64_t integer;
  float real;
  const char* text;
  const int64_t* integers;
  const float* reals;
  int64_t count;  // Of a list's items, or of the bytes of a text.
} salicon_attribute;

typedef struct salicon_call {
  // Each list is in the order of the declaration. Optional inputs that are absent are not counted.
  const salicon_operand* inputs;
  const salicon_operand* outputs;
  const salicon_attribute* attributes;
  int32_t input_count;
  int32_t output_count;
  // All tasks share it, and it lasts through the phases. It is aligned to 128 bytes, and not
  // zeroed.
  void* workspace;
  // A phase starts when all the tasks of the one before have ended.
  int32_t phase;
  // Tasks run at once, in any order: on the context's threads, or as the blocks of a CUDA grid.
  int64_t task;
  int64_t tasks;
  // On CUDA, each of a block's threads runs the kernel. On the CPU these are 0 and 1.
  int32_t thread;
  int32_t threads;
} salicon_call;

// SALICON_FUNCTION goes before a function that kernels call. SALICON_BARRIER() waits for the task's
// other threads, and SALICON_SHARED goes before a variable that they share.
#ifdef __CUDACC__
#define SALICON_FUNCTION static __device__ __forceinline__
#define SALICON_SHARED __shared__
#define SALICON_BARRIER() __syncthreads()
#else
#define SALICON_FUNCTION static inline
#define SALICON_SHARED
#define SALICON_BARRIER() ((void)0)
#endif

// Declares an operator, and starts its kernel: a function of `call` that returns 0, or N for the
// declaration's Nth `failure`.
#ifdef SALICON_DECLARES
#define SALICON_OPERATOR(kernel, declaration) salicon_declaration kernel declaration
#else
#define SALICON_OPERATOR(kernel, declaration) SALICON_FUNCTION int kernel(const salicon_call* call)
#endif
