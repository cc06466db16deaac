#include "runtime/cuda/launcher.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/tensor_map.h"

struct Launcher {
  const Device* device;
  /// One for each of the plan's tensor maps.
  EncodedMap* maps;
  /// Where each of a kernel's parameters is.
  void* parameters[];
};

Launcher* launcherCreate(const Device* device) {
  const SaliconPlan* plan = device->plan;
  const size_t parameters = plan->maxArguments + plan->maxDimensions + plan->maxTensorMaps;
  Launcher* launcher = calloc(1, sizeof(Launcher) + parameters * sizeof(void*));
  if (!launcher) return NULL;
  launcher->device = device;
  if (plan->tensorMapCount == 0) return launcher;

  const size_t bytes = plan->tensorMapCount * sizeof(EncodedMap);
  launcher->maps = aligned_alloc(_Alignof(EncodedMap), bytes);
  if (!launcher->maps) {
    free(launcher);
    return NULL;
  }
  memset(launcher->maps, 0, bytes);
  return launcher;
}

void launcherDestroy(Launcher* launcher) {
  free(launcher->maps);
  free(launcher);
}

static unsigned blocksOf(const Device* device, const SaliconKernel* kernel, int64_t tasks) {
  int64_t blocks = tasks;
  if (kernel->persistentBlocks > 0) {
    if (blocks > kernel->persistentBlocks) blocks = kernel->persistentBlocks;
    if (blocks > device->gpu.multiprocessors) blocks = device->gpu.multiprocessors;
  }
  const int64_t clusters = blocks / kernel->clusterBlocks;
  return (unsigned)((clusters > 0 ? clusters : 1) * kernel->clusterBlocks);
}

CUresult describeLaunch(Launcher* launcher, const Launch* launch, CUDA_KERNEL_NODE_PARAMS* kernel) {
  const Device* device = launcher->device;
  const SaliconLaunch* step = launch->step;
  void** parameter = launcher->parameters;
  for (size_t index = 0; index < step->argumentCount; ++index) {
    *parameter++ = (void*)&launch->arguments[index];
  }
  for (size_t index = 0; index < step->dimensions.count; ++index) {
    *parameter++ = &launch->dimensions[index];
  }
  for (size_t index = 0; index < step->tensorMapCount; ++index) {
    const SaliconTensorMap* map = &device->plan->tensorMaps[step->firstTensorMap + index];
    EncodedMap* encoded = &launcher->maps[step->firstTensorMap + index];
    if (launch->values) TRY_DRIVER(encodeTensorMap(&device->driver, map, launch, encoded));
    *parameter++ = &encoded->map;
  }
  const SaliconKernel* code = &device->plan->kernels[step->kernel];
  *kernel = (CUDA_KERNEL_NODE_PARAMS){.func = device->functions[step->kernel],
                                      .gridDimX = blocksOf(device, code, launch->tasks),
                                      .gridDimY = 1,
                                      .gridDimZ = 1,
                                      .blockDimX = step->threads,
                                      .blockDimY = 1,
                                      .blockDimZ = 1,
                                      .sharedMemBytes = code->sharedBytes,
                                      .kernelParams = launcher->parameters};
  return CUDA_SUCCESS;
}

CUresult launchNow(Launcher* launcher, const Launch* launch, CUstream stream, bool followsKernel) {
  const Device* device = launcher->device;
  CUDA_KERNEL_NODE_PARAMS kernel;
  TRY_DRIVER(describeLaunch(launcher, launch, &kernel));
  CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
  const bool overlaps = followsKernel && overlapsKernels(device) &&
                        device->plan->kernels[launch->step->kernel].awaitsPredecessor;
  const CUlaunchConfig config = {.gridDimX = kernel.gridDimX,
                                 .gridDimY = 1,
                                 .gridDimZ = 1,
                                 .blockDimX = kernel.blockDimX,
                                 .blockDimY = 1,
                                 .blockDimZ = 1,
                                 .sharedMemBytes = kernel.sharedMemBytes,
                                 .hStream = stream,
                                 .attrs = &overlap,
                                 .numAttrs = overlaps};
  return device->driver.cuLaunchKernelEx(&config, kernel.func, kernel.kernelParams, NULL);
}
