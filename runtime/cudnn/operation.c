#include "runtime/cudnn/operation.h"

#include <stdlib.h>
#include <string.h>

// The attributes that take a handle are deprecated, but older releases of cuDNN 9 need them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

typedef cudnnBackendDescriptor_t Descriptor;

enum {
  kEnginesOfMode = 24,
  kMostEngines = 2 * kEnginesOfMode,
  /// Each engine has a configuration, itself and a plan. The graph has fewer than the rest.
  kMostDescriptors = 3 * kMostEngines + 32,
  kMostOperations = 4,
};

struct Operation {
  const Cudnn* cudnn;
  const SaliconConvolution* convolution;
  /// cuDNN does not say which descriptors need their parts to live on, so all of them do.
  Descriptor descriptors[kMostDescriptors];
  size_t descriptorCount;

  Descriptor configurations[kMostEngines];
  size_t configurationCount;
  size_t nextConfiguration;

  Descriptor pack;
  void* packedAddresses[kSaliconConvolutionTensors];
};

typedef struct Attribute {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void* values;
} Attribute;

#define ONE(name, type, value) {CUDNN_ATTR_##name, CUDNN_TYPE_##type, 1, (const void*)&(value)}
#define MANY(name, type, count, values) \
  {CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, (const void*)(values)}
#define PART(name, descriptor) ONE(name, BACKEND_DESCRIPTOR, descriptor)

/// Makes a finished descriptor of a kind, from a list of attributes.
#define BUILD(operation, result, kind, ...) \
  build(operation, result, CUDNN_BACKEND_##kind##_DESCRIPTOR, (const Attribute[]){__VA_ARGS__, {0}})

static cudnnStatus_t create(Operation* operation, Descriptor* result,
                            cudnnBackendDescriptorType_t kind) {
  TRY_CUDNN(operation->cudnn->cudnnBackendCreateDescriptor(kind, result));
  operation->descriptors[operation->descriptorCount++] = *result;
  return CUDNN_STATUS_SUCCESS;
}

/// The list ends with an attribute that has no values.
static cudnnStatus_t finalize(const Cudnn* cudnn, Descriptor descriptor, const Attribute* list) {
  for (; list->values; ++list) {
    TRY_CUDNN(cudnn->cudnnBackendSetAttribute(descriptor, list->name, list->type, list->count,
                                              list->values));
  }
  return cudnn->cudnnBackendFinalize(descriptor);
}

static cudnnStatus_t build(Operation* operation, Descriptor* result,
                           cudnnBackendDescriptorType_t kind, const Attribute* list) {
  TRY_CUDNN(create(operation, result, kind));
  return finalize(operation->cudnn, *result, list);
}

/// A real tensor's id is its position in the convolution. A virtual one, which only passes from one
/// operation to the next, has the result's shape and stays in fp32.
static cudnnStatus_t buildTensor(Operation* operation, Descriptor* result, int64_t id) {
  const SaliconConvolution* convolution = operation->convolution;
  const bool isVirtual = id >= kSaliconConvolutionTensors;
  const SaliconConvolutionTensor* tensor = &convolution->tensors[isVirtual ? kSaliconResult : id];
  const cudnnDataType_t type = isVirtual || convolution->type == SALICON_F32 ? CUDNN_DATA_FLOAT
                               : convolution->type == SALICON_F16            ? CUDNN_DATA_HALF
                                                                             : CUDNN_DATA_BFLOAT16;
  const int64_t alignment = 16;
  return BUILD(operation, result, TENSOR, ONE(TENSOR_DATA_TYPE, DATA_TYPE, type),
               MANY(TENSOR_DIMENSIONS, INT64, 4, tensor->shape),
               MANY(TENSOR_STRIDES, INT64, 4, tensor->strides), ONE(TENSOR_UNIQUE_ID, INT64, id),
               ONE(TENSOR_BYTE_ALIGNMENT, INT64, alignment),
               ONE(TENSOR_IS_VIRTUAL, BOOLEAN, isVirtual));
}

static const cudnnDataType_t kComputeType = CUDNN_DATA_FLOAT;

static cudnnStatus_t buildConvolution(Operation* operation, Descriptor* result, Descriptor sums) {
  const SaliconConvolution* convolution = operation->convolution;
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  const int64_t axes = 2;
  const float alpha = 1;
  const float beta = 0;
  Descriptor image = NULL;
  Descriptor filters = NULL;
  Descriptor window = NULL;
  TRY_CUDNN(buildTensor(operation, &image, kSaliconImage));
  TRY_CUDNN(buildTensor(operation, &filters, kSaliconFilters));
  TRY_CUDNN(BUILD(operation, &window, CONVOLUTION,
                  ONE(CONVOLUTION_COMP_TYPE, DATA_TYPE, kComputeType),
                  ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, mode),
                  ONE(CONVOLUTION_SPATIAL_DIMS, INT64, axes),
                  MANY(CONVOLUTION_FILTER_STRIDES, INT64, 2, convolution->strides),
                  MANY(CONVOLUTION_DILATIONS, INT64, 2, convolution->dilations),
                  MANY(CONVOLUTION_PRE_PADDINGS, INT64, 2, convolution->padBefore),
                  MANY(CONVOLUTION_POST_PADDINGS, INT64, 2, convolution->padAfter)));
  return BUILD(operation, result, OPERATION_CONVOLUTION_FORWARD,
               PART(OPERATION_CONVOLUTION_FORWARD_X, image),
               PART(OPERATION_CONVOLUTION_FORWARD_W, filters),
               PART(OPERATION_CONVOLUTION_FORWARD_Y, sums),
               PART(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
               ONE(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, alpha),
               ONE(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, beta));
}

static cudnnStatus_t buildAdd(Operation* operation, Descriptor* result, Descriptor input,
                              int64_t termId, Descriptor output) {
  const cudnnPointwiseMode_t mode = CUDNN_POINTWISE_ADD;
  Descriptor term = NULL;
  Descriptor add = NULL;
  TRY_CUDNN(buildTensor(operation, &term, termId));
  TRY_CUDNN(BUILD(operation, &add, POINTWISE, ONE(POINTWISE_MODE, POINTWISE_MODE, mode),
                  ONE(POINTWISE_MATH_PREC, DATA_TYPE, kComputeType)));
  return BUILD(operation, result, OPERATION_POINTWISE, PART(OPERATION_POINTWISE_PW_DESCRIPTOR, add),
               PART(OPERATION_POINTWISE_XDESC, input), PART(OPERATION_POINTWISE_BDESC, term),
               PART(OPERATION_POINTWISE_YDESC, output));
}

static cudnnStatus_t buildRelu(Operation* operation, Descriptor* result, Descriptor input,
                               Descriptor output) {
  const cudnnPointwiseMode_t mode = CUDNN_POINTWISE_RELU_FWD;
  const cudnnNanPropagation_t nans = CUDNN_PROPAGATE_NAN;
  const double zero = 0;
  Descriptor relu = NULL;
  TRY_CUDNN(BUILD(operation, &relu, POINTWISE, ONE(POINTWISE_MODE, POINTWISE_MODE, mode),
                  ONE(POINTWISE_MATH_PREC, DATA_TYPE, kComputeType),
                  ONE(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, nans),
                  ONE(POINTWISE_RELU_LOWER_CLIP, DOUBLE, zero),
                  ONE(POINTWISE_RELU_LOWER_CLIP_SLOPE, DOUBLE, zero)));
  return BUILD(operation, result, OPERATION_POINTWISE,
               PART(OPERATION_POINTWISE_PW_DESCRIPTOR, relu),
               PART(OPERATION_POINTWISE_XDESC, input), PART(OPERATION_POINTWISE_YDESC, output));
}

/// The addend comes before the bias, as cuDNN's precompiled engines expect.
static cudnnStatus_t buildGraph(Operation* operation, Descriptor* result) {
  const SaliconConvolution* convolution = operation->convolution;
  const int64_t count = 1 + hasTensor(convolution, kSaliconAddend) +
                        hasTensor(convolution, kSaliconBias) + convolution->hasRelu;
  Descriptor outputs[kMostOperations] = {0};
  for (int64_t index = 0; index < count; ++index) {
    const int64_t id = index + 1 == count ? kSaliconResult : kSaliconConvolutionTensors + index;
    TRY_CUDNN(buildTensor(operation, &outputs[index], id));
  }

  Descriptor steps[kMostOperations] = {0};
  TRY_CUDNN(buildConvolution(operation, &steps[0], outputs[0]));
  size_t next = 1;
  for (int64_t term = kSaliconAddend; term <= kSaliconBias; ++term) {
    if (!hasTensor(convolution, term)) continue;
    TRY_CUDNN(buildAdd(operation, &steps[next], outputs[next - 1], term, outputs[next]));
    ++next;
  }
  if (convolution->hasRelu) {
    TRY_CUDNN(buildRelu(operation, &steps[next], outputs[next - 1], outputs[next]));
  }
  return BUILD(operation, result, OPERATIONGRAPH,
               ONE(OPERATIONGRAPH_HANDLE, HANDLE, operation->cudnn->handle),
               MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count, steps));
}

static cudnnStatus_t askHeuristics(Operation* operation, Descriptor graph,
                                   cudnnBackendHeurMode_t mode) {
  Descriptor heuristics = NULL;
  TRY_CUDNN(BUILD(operation, &heuristics, ENGINEHEUR, PART(ENGINEHEUR_OPERATION_GRAPH, graph),
                  ONE(ENGINEHEUR_MODE, HEUR_MODE, mode)));
  // cuDNN fills descriptors that we have made.
  Descriptor* results = &operation->configurations[operation->configurationCount];
  for (size_t index = 0; index < kEnginesOfMode; ++index) {
    TRY_CUDNN(create(operation, &results[index], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
  }
  int64_t count = 0;
  TRY_CUDNN(operation->cudnn->cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                       CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                                       kEnginesOfMode, &count, (void*)results));
  operation->configurationCount += count < kEnginesOfMode ? (size_t)count : kEnginesOfMode;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t operationCreate(const Cudnn* cudnn, const SaliconConvolution* convolution,
                              Operation** result) {
  Operation* operation = calloc(1, sizeof *operation);
  *result = operation;
  if (!operation) return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  operation->cudnn = cudnn;
  operation->convolution = convolution;
  Descriptor graph = NULL;
  TRY_CUDNN(buildGraph(operation, &graph));
  const cudnnStatus_t ranked = askHeuristics(operation, graph, CUDNN_HEUR_MODE_A);
  const cudnnStatus_t others = askHeuristics(operation, graph, CUDNN_HEUR_MODE_FALLBACK);
  return others == CUDNN_STATUS_SUCCESS ? others : ranked;
}

void operationDestroy(Operation* operation) {
  const Cudnn* cudnn = operation->cudnn;
  if (operation->pack) cudnn->cudnnBackendDestroyDescriptor(operation->pack);
  while (operation->descriptorCount > 0) {
    cudnn->cudnnBackendDestroyDescriptor(operation->descriptors[--operation->descriptorCount]);
  }
  free(operation);
}

static bool isAcceptable(const SaliconConvolution* convolution, cudnnBackendNumericalNote_t note) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return convolution->type != SALICON_F32 || convolution->allowsTF32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    // These two mix neighbouring windows, which spreads a NaN and turns an exact 0 into noise.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      return false;
    default:
      return true;
  }
}

static cudnnStatus_t buildPlan(Operation* operation, Descriptor* plan, Descriptor configuration) {
  const Cudnn* cudnn = operation->cudnn;
  Descriptor engine = NULL;
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = 0;
  TRY_CUDNN(create(operation, &engine, CUDNN_BACKEND_ENGINE_DESCRIPTOR));
  TRY_CUDNN(cudnn->cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                            CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                            (void*)&engine));
  TRY_CUDNN(cudnn->cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                            CUDNN_TYPE_NUMERICAL_NOTE,
                                            CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes));
  for (int64_t index = 0; index < count && index < CUDNN_NUMERICAL_NOTE_TYPE_COUNT; ++index) {
    if (!isAcceptable(operation->convolution, notes[index])) return CUDNN_STATUS_NOT_SUPPORTED;
  }

  TRY_CUDNN(BUILD(operation, plan, EXECUTION_PLAN,
                  ONE(EXECUTION_PLAN_HANDLE, HANDLE, cudnn->handle),
                  PART(EXECUTION_PLAN_ENGINE_CONFIG, configuration)));
  int64_t bytes = 0;
  TRY_CUDNN(cudnn->cudnnBackendGetAttribute(*plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                            CUDNN_TYPE_INT64, 1, &count, &bytes));
  return (uint64_t)bytes <= operation->convolution->workspace.bytes ? CUDNN_STATUS_SUCCESS
                                                                    : CUDNN_STATUS_NOT_SUPPORTED;
}

Descriptor operationNextPlan(Operation* operation) {
  while (operation->nextConfiguration < operation->configurationCount) {
    Descriptor configuration = operation->configurations[operation->nextConfiguration++];
    Descriptor plan = NULL;
    if (buildPlan(operation, &plan, configuration) == CUDNN_STATUS_SUCCESS) return plan;
  }
  return NULL;
}

/// A finished descriptor cannot change, so new addresses take a new one.
static cudnnStatus_t pack(Operation* operation, void* const* addresses, void* workspace) {
  const Cudnn* cudnn = operation->cudnn;
  if (operation->pack) cudnn->cudnnBackendDestroyDescriptor(operation->pack);
  operation->pack = NULL;
  memset((void*)operation->packedAddresses, 0, sizeof operation->packedAddresses);

  int64_t ids[kSaliconConvolutionTensors];
  void* pointers[kSaliconConvolutionTensors];
  int64_t count = 0;
  for (int64_t id = 0; id < kSaliconConvolutionTensors; ++id) {
    if (!hasTensor(operation->convolution, id)) continue;
    ids[count] = id;
    pointers[count++] = addresses[id];
  }
  const Attribute list[] = {MANY(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
                            MANY(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, pointers),
                            ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, workspace),
                            {0}};
  Descriptor created = NULL;
  TRY_CUDNN(cudnn->cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &created));
  operation->pack = created;
  TRY_CUDNN(finalize(cudnn, operation->pack, list));
  memcpy((void*)operation->packedAddresses, (const void*)addresses,
         sizeof operation->packedAddresses);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t operationRun(Operation* operation, Descriptor plan, void* const* addresses,
                           void* workspace) {
  if (memcmp((void*)operation->packedAddresses, (const void*)addresses,
             sizeof operation->packedAddresses) != 0) {
    TRY_CUDNN(pack(operation, addresses, workspace));
  }
  return operation->cudnn->cudnnBackendExecute(operation->cudnn->handle, plan, operation->pack);
}
