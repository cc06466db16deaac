// A GPU, used through its primary context: the one that the CUDA runtime and PyTorch use, so that
// their pointers and streams are valid here.
#include "runtime/device.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/cuda/driver.h"
#include "runtime/status.h"

const bool kDeviceHasOwnMemory = true;

struct Device {
  Driver driver;
  CUdevice gpu;
  CUcontext context;
  CUmodule module;
  void* weights;
  /// One for each of the plan's kernels.
  CUfunction functions[];
};

struct Queue {
  const Device* device;
  salicon_message* why;
  CUstream ownStream;
  CUstream stream;
  /// For cuLaunchKernel: where each of a kernel's parameters is.
  void* parameters[];
};

static CUdeviceptr toDevicePointer(const void* memory) { return (uintptr_t)memory; }

salicon_status deviceSupported(const salicon_options* options, salicon_message* why) {
  Driver driver;
  CUdevice gpu = 0;
  return driverOpen(options, &driver, &gpu, why);
}

/// The driver loads a kernel when it is first looked up, so this is where a bad one shows.
static salicon_status loadKernels(Device* device, salicon_message* why) {
  if (kSaliconPlan.kernelCount == 0) return SALICON_OK;
  const Driver* driver = &device->driver;
  TRY(driverCheck(driver, driver->cuModuleLoadData(&device->module, kSaliconPlan.fatbin),
                  "loading the kernels", why));
  for (size_t index = 0; index < kSaliconPlan.kernelCount; ++index) {
    const SaliconKernel* kernel = &kSaliconPlan.kernels[index];
    CUfunction* function = &device->functions[index];
    CUresult result = driver->cuModuleGetFunction(function, device->module, kernel->symbol);
    if (result == CUDA_SUCCESS && kernel->sharedBytes > 0) {
      result = driver->cuFuncSetAttribute(
          *function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel->sharedBytes);
    }
    TRY(driverCheck(driver, result, kernel->symbol, why));
  }
  return SALICON_OK;
}

static salicon_status uploadWeights(Device* device, const void* weights, salicon_message* why) {
  const uint64_t bytes = kSaliconPlan.info.weights_bytes;
  if (bytes == 0) return SALICON_OK;
  TRY(deviceAllocate(device, bytes, &device->weights, why));
  const Driver* driver = &device->driver;
  CUresult result =
      driver->cuMemcpyHtoDAsync(toDevicePointer(device->weights), weights, bytes, NULL);
  // Runs may come on streams that do not wait for the default one.
  if (result == CUDA_SUCCESS) result = driver->cuStreamSynchronize(NULL);
  return driverCheck(driver, result, "uploading the weights", why);
}

salicon_status deviceOpen(const salicon_options* options, const unsigned char* weights,
                          Device** result, salicon_message* why) {
  Device* device = calloc(1, sizeof(Device) + kSaliconPlan.kernelCount * sizeof(CUfunction));
  *result = device;
  if (!device) return outOfHostMemory(why);
  const Driver* driver = &device->driver;
  TRY(driverOpen(options, &device->driver, &device->gpu, why));
  TRY(driverCheck(driver, driver->cuDevicePrimaryCtxRetain(&device->context, device->gpu),
                  "creating a CUDA context", why));

  TRY(deviceEnter(device, why));
  salicon_status status = loadKernels(device, why);
  if (status == SALICON_OK) status = uploadWeights(device, weights, why);
  deviceLeave(device);
  return status;
}

void deviceClose(Device* device) {
  if (device->context) {
    if (deviceEnter(device, NULL) == SALICON_OK) {
      if (device->weights) deviceFree(device, device->weights, kSaliconPlan.info.weights_bytes);
      if (device->module) device->driver.cuModuleUnload(device->module);
      deviceLeave(device);
    }
    device->driver.cuDevicePrimaryCtxRelease(device->gpu);
  }
  free(device);
}

const void* deviceWeights(const Device* device) { return device->weights; }

salicon_status deviceEnter(Device* device, salicon_message* why) {
  return driverCheck(&device->driver, device->driver.cuCtxPushCurrent(device->context),
                     "entering the CUDA context", why);
}

void deviceLeave(Device* device) {
  CUcontext left = NULL;
  device->driver.cuCtxPopCurrent(&left);
}

salicon_status deviceAllocate(Device* device, uint64_t bytes, void** memory, salicon_message* why) {
  CUdeviceptr pointer = 0;
  const CUresult result = device->driver.cuMemAlloc(&pointer, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    const salicon_info* info = &kSaliconPlan.info;
    return fail(why, SALICON_OUT_OF_MEMORY,
                "the GPU has no room for %" PRIu64 " bytes\n  a model needs %" PRIu64
                " bytes, and each context %" PRIu64,
                bytes, info->weights_bytes,
                info->arena_bytes + info->state_bytes + info->staging_bytes);
  }
  TRY(driverCheck(&device->driver, result, "allocating GPU memory", why));
  *memory = (void*)(uintptr_t)pointer;
  return SALICON_OK;
}

void deviceFree(Device* device, void* memory, uint64_t bytes) {
  (void)bytes;
  device->driver.cuMemFree(toDevicePointer(memory));
}

static const Driver* driverOf(const Queue* queue) { return &queue->device->driver; }

static salicon_status check(const Queue* queue, CUresult result, const char* action) {
  return driverCheck(driverOf(queue), result, action, queue->why);
}

salicon_status queueCreate(Device* device, const salicon_options* options, Queue** result,
                           salicon_message* why) {
  (void)options;
  const size_t parameters = kSaliconPlan.maxArguments + kSaliconPlan.maxDimensions;
  Queue* queue = calloc(1, sizeof(Queue) + parameters * sizeof(void*));
  *result = queue;
  if (!queue) return outOfHostMemory(why);
  queue->device = device;
  queue->why = why;
  // A blocking stream, so that `run` comes after whatever the default stream is writing.
  return check(queue, device->driver.cuStreamCreate(&queue->ownStream, CU_STREAM_DEFAULT),
               "creating a stream");
}

void queueDestroy(Queue* queue) {
  if (queue->ownStream) driverOf(queue)->cuStreamDestroy(queue->ownStream);
  free(queue);
}

void* queueOwnStream(const Queue* queue) { return queue->ownStream; }

void queueUseStream(Queue* queue, void* stream) { queue->stream = stream; }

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

salicon_status queueClear(Queue* queue, void* memory, uint64_t bytes) {
  const CUresult result =
      driverOf(queue)->cuMemsetD8Async(toDevicePointer(memory), 0, bytes, queue->stream);
  return check(queue, result, "clearing GPU memory");
}

salicon_status queueLaunch(Queue* queue, const Launch* launch) {
  const SaliconLaunch* step = launch->step;
  const char* symbol = kSaliconPlan.kernels[step->kernel].symbol;
  if (launch->tasks > INT32_MAX) {
    return fail(queue->why, SALICON_INVALID_SHAPE, "%s needs more blocks than a grid has", symbol);
  }
  void** parameter = queue->parameters;
  for (size_t index = 0; index < step->argumentCount; ++index) {
    *parameter++ = (void*)&launch->arguments[index];
  }
  for (size_t index = 0; index < step->dimensions.count; ++index) {
    *parameter++ = &launch->dimensions[index];
  }
  const CUresult result = driverOf(queue)->cuLaunchKernel(
      queue->device->functions[step->kernel], (unsigned)launch->tasks, 1, 1, step->threads, 1, 1,
      kSaliconPlan.kernels[step->kernel].sharedBytes, queue->stream, queue->parameters, NULL);
  return check(queue, result, symbol);
}

salicon_status queueWait(Queue* queue) {
  return check(queue, driverOf(queue)->cuStreamSynchronize(queue->stream), "the run");
}
