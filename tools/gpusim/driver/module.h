#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/gpusim/driver/gpu.h"
#include "tools/gpusim/driver/plan.h"
#include "tools/gpusim/state/device_memory.h"
#include "tools/gpusim/state/kernel.h"

namespace salicon::gpusim {

/// What a CUfunction points to.
struct Function {
  Kernel kernel;
  int architecture;
  uint32_t maxThreads;
  uint32_t maxDynamicSharedBytes;
  PlannedArguments plan;
};

/// What a CUmodule points to.
struct Module {
  std::map<std::string, Function, std::less<>> functions;
  std::vector<uint64_t> variables;  ///< Their addresses.
};

/// Decodes every kernel, so that what cannot run is refused now, and sets up the variables.
Module loadModule(std::string_view text, const Gpu& gpu, DeviceMemory& memory);

void unloadModule(const Module& module, DeviceMemory& memory);

}  // namespace salicon::gpusim
