#pragma once

#include "runtime/cuda/gpu.h"

/// Puts a context's launches in the form that the driver takes, without allocating.
typedef struct Launcher Launcher;

/// Null if the host has no memory for it.
Launcher* launcherCreate(const Device* device);
void launcherDestroy(Launcher* launcher);

/// `kernel` points into the launcher and the launch, and holds until either is used again. A launch
/// with no `values` is a placeholder that will not run, so its tensor maps are not encoded.
CUresult describeLaunch(Launcher* launcher, const Launch* launch, CUDA_KERNEL_NODE_PARAMS* kernel);

/// With `followsKernel`, it may start while the stream's last work, a kernel, still runs.
CUresult launchNow(Launcher* launcher, const Launch* launch, CUstream stream, bool followsKernel);
