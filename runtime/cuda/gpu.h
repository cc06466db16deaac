#pragma once

#include <sys/types.h>

#include "runtime/core/device.h"
#include "runtime/cuda/driver.h"

enum { kMostModules = kSaliconMostFatbins + kSaliconMostPlugins };

struct Device {
  const SaliconPlan* plan;
  Driver driver;
  /// A child of this process inherits none of what follows, and must not call the driver.
  pid_t process;
  Gpu gpu;
  int ordinal;
  CUcontext context;
  CUmodule modules[kMostModules];
  /// Null unless graphs may have conditional nodes. See control.h.
  CUmodule control;
  CUfunction chooseArm;
  CUfunction testLoop;
  void* weights;
  CUstream uploads;
  /// One for each of the plan's kernels.
  CUfunction functions[];
};

/// Whether it has programmatic dependent launch.
static inline bool overlapsKernels(const Device* device) {
  return device->gpu.capability >= 90 && hasProgrammaticEdges(&device->driver);
}

static inline CUdeviceptr toDevicePointer(const void* memory) { return (uintptr_t)memory; }
