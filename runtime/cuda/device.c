// A GPU, used through its primary context: the one that the CUDA runtime and PyTorch use, so that
// their pointers and streams are valid here.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/core/status.h"
#include "runtime/cuda/control.h"

const bool kDeviceHasOwnMemory = true;

/// If it is too old for all, the first is the one to refuse it.
static const SaliconPlan* planFor(const SaliconLibrary* library, int capability) {
  for (size_t index = library->planCount - 1; index > 0; --index) {
    const SaliconPlan* plan = library->plans[index];
    if (plan->isArchSpecific ? capability == plan->archs[0] : capability >= plan->archs[0])
      return plan;
  }
  return library->plans[0];
}

salicon_status deviceChoosePlan(const SaliconLibrary* library, const salicon_options* options,
                                const SaliconPlan** plan, salicon_message* why) {
  Driver driver;
  Gpu gpu;
  TRY(driverOpen(library->plans[0]->cudaVersion, options, &driver, &gpu, why));
  *plan = planFor(library, gpu.capability);
  return checkCompatible(*plan, &driver, &gpu, why);
}

static uint64_t bytesOfFatbin(const unsigned char* fatbin) {
  struct {
    uint32_t magic;
    uint16_t version;
    uint16_t headerBytes;
    uint64_t bytes;
  } header;
  memcpy(&header, fatbin, sizeof header);
  return header.headerBytes + header.bytes;
}

/// The driver loads a kernel when it is first looked up, so this is where a bad one shows.
static salicon_status loadKernels(Device* device, salicon_message* why) {
  if (device->plan->kernelCount == 0) return SALICON_OK;
  const Driver* driver = &device->driver;
  const unsigned char* fatbin = device->plan->fatbins;
  for (size_t index = 0; index < device->plan->fatbinCount; ++index) {
    TRY(driverCheck(driver, driver->cuModuleLoadData(&device->modules[index], fatbin),
                    "loading the kernels", why));
    fatbin += bytesOfFatbin(fatbin);
  }
  for (size_t index = 0; index < device->plan->kernelCount; ++index) {
    const SaliconKernel* kernel = &device->plan->kernels[index];
    CUfunction* function = &device->functions[index];
    CUmodule module = device->modules[device->plan->fatbinOfKernel[index]];
    CUresult result = driver->cuModuleGetFunction(function, module, kernel->symbol);
    if (result == CUDA_SUCCESS && kernel->sharedBytes > 0) {
      result = driver->cuFuncSetAttribute(
          *function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel->sharedBytes);
    }
    TRY(driverCheck(driver, result, kernel->symbol, why));
  }
  return SALICON_OK;
}

/// Not on the default stream, which would wait for the program's own work, and would spoil a
/// capture on any blocking stream.
static CUresult upload(Device* device, CUdeviceptr memory, uint64_t bytes, const void* host,
                       uint64_t given) {
  const Driver* driver = &device->driver;
  if (!device->uploads)
    TRY_DRIVER(driver->cuStreamCreate(&device->uploads, CU_STREAM_NON_BLOCKING));
  if (given > 0) TRY_DRIVER(driver->cuMemcpyHtoDAsync(memory, host, given, device->uploads));
  if (bytes > given) {
    TRY_DRIVER(driver->cuMemsetD8Async(memory + given, 0, bytes - given, device->uploads));
  }
  return driver->cuStreamSynchronize(device->uploads);
}

salicon_status deviceFill(Device* device, void* memory, uint64_t bytes, const void* host,
                          uint64_t given, salicon_message* why) {
  const CUresult result = upload(device, toDevicePointer(memory), bytes, host, given);
  // The caller now frees the memory at both ends.
  if (result != CUDA_SUCCESS && device->uploads)
    device->driver.cuStreamSynchronize(device->uploads);
  return driverCheck(&device->driver, result, "uploading the weights", why);
}

/// The allocation comes first, so that a GPU that is too full is refused at once.
static salicon_status load(Device* device, const unsigned char* weights, salicon_message* why) {
  const uint64_t bytes = device->plan->info.weights_bytes;
  if (bytes > 0) TRY(deviceAllocate(device, bytes, &device->weights, why));
  TRY(loadKernels(device, why));
  if (device->plan->hasDecisions) loadControlKernels(device);
  for (size_t index = 0; index < device->plan->weightRangeCount; ++index) {
    const SaliconRange* range = &device->plan->weightRanges[index];
    TRY(deviceFill(device, (char*)device->weights + range->to, range->bytes, weights + range->from,
                   range->bytes, why));
  }
  return SALICON_OK;
}

salicon_status deviceOpen(const SaliconPlan* plan, const salicon_options* options,
                          const unsigned char* weights, Device** result, salicon_message* why) {
  Device* device = calloc(1, sizeof(Device) + plan->kernelCount * sizeof(CUfunction));
  *result = device;
  if (!device) return outOfHostMemory(why);
  device->plan = plan;
  device->process = getpid();
  device->ordinal = options->device;
  const Driver* driver = &device->driver;
  TRY(driverOpen(plan->cudaVersion, options, &device->driver, &device->gpu, why));
  TRY(driverCheck(driver, driver->cuDevicePrimaryCtxRetain(&device->context, device->gpu.handle),
                  "creating a CUDA context", why));

  Visit visit;
  TRY(deviceEnter(device, &visit, why));
  const salicon_status status = load(device, weights, why);
  deviceLeave(device, visit);
  return status;
}

void deviceClose(Device* device) {
  if (device->context && device->process == getpid()) {
    Visit visit;
    if (deviceEnter(device, &visit, NULL) == SALICON_OK) {
      if (device->uploads) device->driver.cuStreamDestroy(device->uploads);
      if (device->weights) deviceFree(device, device->weights, device->plan->info.weights_bytes);
      for (size_t index = 0; index < kMostModules && device->modules[index]; ++index) {
        device->driver.cuModuleUnload(device->modules[index]);
      }
      if (device->control) device->driver.cuModuleUnload(device->control);
      deviceLeave(device, visit);
    }
    device->driver.cuDevicePrimaryCtxRelease(device->gpu.handle);
  }
  free(device);
}

const void* deviceWeights(const Device* device) { return device->weights; }

bool deviceIsSame(const Device* device, const Device* other) {
  return device->context == other->context && device->process == other->process;
}

salicon_status deviceEnter(Device* device, Visit* visit, salicon_message* why) {
  if (device->process != getpid()) {
    return fail(why, SALICON_UNSUPPORTED,
                "CUDA does not survive a fork, and this model was created before one\n"
                "  try: fork before the first use of CUDA, or exec");
  }
  const Driver* driver = &device->driver;
  TRY(driverCheck(driver, driver->cuCtxPushCurrent(device->context), "entering the CUDA context",
                  why));
  // In the default mode, an allocation or a wait here fails while any thread captures a stream, and
  // spoils that capture. None of ours has anything to do with the program's graphs.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const CUresult result = driver->cuThreadExchangeStreamCaptureMode(&mode);
  visit->captureMode = (int)mode;
  CUcontext left = NULL;
  if (result != CUDA_SUCCESS) driver->cuCtxPopCurrent(&left);
  return driverCheck(driver, result, "entering the CUDA context", why);
}

void deviceLeave(Device* device, Visit visit) {
  CUstreamCaptureMode mode = (CUstreamCaptureMode)visit.captureMode;
  device->driver.cuThreadExchangeStreamCaptureMode(&mode);
  CUcontext left = NULL;
  device->driver.cuCtxPopCurrent(&left);
}

/// Only a failed allocation says that there is no room: a GPU that shares the host's memory can
/// give more than it reports free.
static salicon_status refuseAllocation(const Device* device, uint64_t bytes, salicon_message* why) {
  fail(why, SALICON_OUT_OF_MEMORY, "the GPU has no room for %" PRIu64 " bytes", bytes);
  size_t available = 0;
  size_t total = 0;
  if (device->driver.cuMemGetInfo(&available, &total) == CUDA_SUCCESS) {
    appendMessage(why, ": %zu of its %zu are free", available, total);
  }
  const salicon_info* info = &device->plan->info;
  appendMessage(why,
                "\n  a model needs %" PRIu64 " bytes, and each context %" PRIu64
                "\n  try: free some, or compile with --memory-limit",
                info->weights_bytes + info->variables_bytes,
                info->arena_bytes + info->state_bytes + info->staging_bytes);
  return SALICON_OUT_OF_MEMORY;
}

salicon_status deviceAllocate(Device* device, uint64_t bytes, void** memory, salicon_message* why) {
  CUdeviceptr pointer = 0;
  const CUresult result = device->driver.cuMemAlloc(&pointer, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return refuseAllocation(device, bytes, why);
  TRY(driverCheck(&device->driver, result, "allocating GPU memory", why));
  *memory = (void*)(uintptr_t)pointer;
  return SALICON_OK;
}

void deviceFree(Device* device, void* memory, uint64_t bytes) {
  (void)bytes;
  device->driver.cuMemFree(toDevicePointer(memory));
}
