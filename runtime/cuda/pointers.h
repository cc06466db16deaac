#pragma once

#include "runtime/cuda/gpu.h"

/// Whether all of a tensor in the host's memory is page-locked, so that the GPU can copy it itself.
CUresult isPinned(const Device* device, const void* host, uint64_t bytes, bool* pinned);
