#pragma once

#include <sys/types.h>

#include "runtime/core/device.h"
#include "runtime/cuda/driver.h"

struct Device {
  const SaliconPlan* plan;
  Driver driver;
  /// A child of this process inherits none of what follows, and must not call the driver.
  pid_t process;
  CUdevice gpu;
  int ordinal;
  CUcontext context;
  CUmodule module;
  void* weights;
  CUstream uploads;
  /// One for each of the plan's kernels.
  CUfunction functions[];
};

static inline CUdeviceptr toDevicePointer(const void* memory) { return (uintptr_t)memory; }

/// A launch as the driver takes it. `parameters` has room for an address for each of the kernel's.
static inline CUDA_KERNEL_NODE_PARAMS describeLaunch(const Device* device, const Launch* launch,
                                                     void** parameters) {
  const SaliconLaunch* step = launch->step;
  for (size_t index = 0; index < step->argumentCount; ++index) {
    parameters[index] = (void*)&launch->arguments[index];
  }
  for (size_t index = 0; index < step->dimensions.count; ++index) {
    parameters[step->argumentCount + index] = &launch->dimensions[index];
  }
  const SaliconKernel* kernel = &device->plan->kernels[step->kernel];
  return (CUDA_KERNEL_NODE_PARAMS){.func = device->functions[step->kernel],
                                   .gridDimX = (unsigned)launch->tasks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = step->threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .sharedMemBytes = kernel->sharedBytes,
                                   .kernelParams = parameters};
}
