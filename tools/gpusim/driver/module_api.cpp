// Driver calls that load and launch kernels.
#include <algorithm>
#include <cstring>

#include "tools/gpusim/driver/driver.h"
#include "tools/gpusim/driver/fatbin.h"
#include "tools/gpusim/execute/grid.h"

using namespace salicon::gpusim;

namespace {

CUfunction handleOf(Function& function) { return reinterpret_cast<CUfunction>(&function); }

std::list<Module>::iterator findModule(Driver& driver, CUmodule handle) {
  const auto module = std::ranges::find(driver.modules, handle, [](Module& candidate) {
    return reinterpret_cast<CUmodule>(&candidate);
  });
  if (module == driver.modules.end()) fail(CUDA_ERROR_INVALID_HANDLE, "there is no such module");
  return module;
}

Function& findFunction(const Driver& driver, CUfunction handle) {
  return *lookUp(driver.functions, handle, "function");
}

[[noreturn]] void refuseAttribute(CUfunction_attribute attribute) {
  fail(CUDA_ERROR_NOT_SUPPORTED, "function attribute {} is not simulated",
       static_cast<int>(attribute));
}

int64_t attributeOf(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return function.maxThreads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return function.kernel.staticSharedBytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return function.kernel.localBytes;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.maxDynamicSharedBytes;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return function.architecture;
    default:
      refuseAttribute(attribute);
  }
}

void checkExtent(const Kernel& kernel, const char* what, const Extent& extent,
                 const Extent& limit) {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (extent[axis] >= 1 && extent[axis] <= limit[axis]) continue;
    fail(CUDA_ERROR_INVALID_VALUE, "kernel '{}' is launched with {}.{} = {}, which must be 1 to {}",
         kernel.name, what, "xyz"[axis], extent[axis], limit[axis]);
  }
}

struct Shape {
  Extent grid;
  Extent block;
  uint32_t dynamicSharedBytes;
};

void checkLimits(const Function& function, const Shape& launch) {
  const Kernel& kernel = function.kernel;
  checkExtent(kernel, "gridDim", launch.grid, kMaxGrid);
  checkExtent(kernel, "blockDim", launch.block, kMaxBlock);
  if (launch.block.volume() > function.maxThreads) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "kernel '{}' is launched with {} threads in a block; its limit is {}", kernel.name,
         launch.block.volume(), function.maxThreads);
  }
  const Extent cluster{kernel.clusterSize};
  for (size_t axis = 0; axis < 3; ++axis) {
    if (cluster[axis] != 0 && launch.grid[axis] % cluster[axis] == 0 &&
        cluster.volume() <= kMaxClusterBlocks)
      continue;
    fail(CUDA_ERROR_INVALID_CLUSTER_SIZE,
         "kernel '{}' is launched with gridDim.{} = {}, and clusters of {} x {} x {} blocks, which "
         "must divide the grid and have at most {}",
         kernel.name, "xyz"[axis], launch.grid[axis], cluster[0], cluster[1], cluster[2],
         kMaxClusterBlocks);
  }
  if (launch.dynamicSharedBytes > function.maxDynamicSharedBytes) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "kernel '{}' is launched with {} bytes of dynamic shared memory; its limit is {}\n"
         "  try: raise CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
         kernel.name, launch.dynamicSharedBytes, function.maxDynamicSharedBytes);
  }
}

std::vector<std::byte> packParameters(const Kernel& kernel, void** arguments) {
  std::vector packed(kernel.parameterBytes, static_cast<std::byte>(kPoison));
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    if (!arguments || !arguments[index]) {
      fail(CUDA_ERROR_INVALID_VALUE, "kernel '{}' is launched without argument {}", kernel.name,
           index);
    }
    const auto [offset, bytes] = kernel.parameters[index];
    std::memcpy(packed.data() + offset, arguments[index], bytes);
  }
  return packed;
}

void runKernel(Driver& driver, CUstream stream, const Function& function, const Shape& shape,
               std::span<std::byte> parameters) {
  const Buffers buffers = buffersOf(function.plan, parameters, driver.memory);
  forgetOldContents(buffers, driver.memory);
  Launch launch{.kernel = function.kernel,
                .memory = driver.memory,
                .grid = shape.grid,
                .block = shape.block,
                .dynamicSharedBytes = shape.dynamicSharedBytes,
                .parameters = parameters.data(),
                .buffers = buffers,
                .findsHazards = driver.findsHazards(),
                .countsTransactions = driver.countsTransactions,
                .hostThreads = driver.hostThreads};
  if (driver.profile) {
    launch.profile = driver.profile->options;
    launch.countsTransactions = true;
  }
  const Outcome outcome = runGrid(launch);
  if (driver.profile) {
    driver.profile->launches.push_back(profileJson(launch, outcome.counters, outcome.blocks));
  }
  Counters& counters = driver.activity.ofKernel[function.kernel.name] += outcome.counters;
  driver.account(stream, fmt::format("kernel '{}'", function.kernel.name), outcome.touched,
                 outcome.hazard, counters.hazards);
}

}  // namespace

Work salicon::gpusim::prepareLaunch(const Driver& driver, const CUDA_KERNEL_NODE_PARAMS& launch) {
  const Function& function = findFunction(driver, launch.func);
  if (launch.extra) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "arguments must come in kernelParams, not in extra");
  }
  const Shape shape{{{launch.gridDimX, launch.gridDimY, launch.gridDimZ}},
                    {{launch.blockDimX, launch.blockDimY, launch.blockDimZ}},
                    launch.sharedMemBytes};
  checkLimits(function, shape);
  return [handle = launch.func, shape,
          parameters = packParameters(function.kernel, launch.kernelParams)](
             Driver& device, CUstream stream) mutable {
    runKernel(device, stream, findFunction(device, handle), shape, parameters);
  };
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    CUmodule& result = required(handle);
    const std::string_view text =
        findPtx(&required(static_cast<const char*>(image)), driver.gpu().architecture);
    Module& module = driver.modules.emplace_back(loadModule(text, driver.gpu(), driver.memory));
    std::map<std::string, PlannedArguments> plan = findPlan(image);
    for (auto& [name, function] : module.functions) {
      function.plan = std::move(plan[name]);
      driver.functions[handleOf(function)] = &function;
    }
    result = reinterpret_cast<CUmodule>(&module);
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    const auto module = findModule(driver, handle);
    for (auto& [name, function] : module->functions) driver.functions.erase(handleOf(function));
    unloadModule(*module, driver.memory);
    driver.modules.erase(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule module, const char* name) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    auto& functions = findModule(driver, module)->functions;
    const auto entry = functions.find(&required(name));
    if (entry == functions.end()) fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel '{}'", name);
    required(handle) = handleOf(entry->second);
  });
}

CUresult cuFuncLoad(CUfunction handle) {
  return driverCall(__func__, Needs::Context,
                    [&](Driver& driver) { findFunction(driver, handle); });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    required(value) = attributeOf(findFunction(driver, handle), attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    Function& function = findFunction(driver, handle);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) refuseAttribute(attribute);
    const int64_t limit = driver.gpu().optInSharedBytes - function.kernel.staticSharedBytes;
    if (value < 0 || value > limit) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "kernel '{}' asks for {} bytes of dynamic shared memory; an sm_{} can give it {}",
           function.kernel.name, value, driver.gpu().architecture, limit);
    }
    function.maxDynamicSharedBytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned int gridX, unsigned int gridY,
                        unsigned int gridZ, unsigned int blockX, unsigned int blockY,
                        unsigned int blockZ, unsigned int dynamicSharedBytes, CUstream stream,
                        void** arguments, void** extra) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.submit(stream, CU_GRAPH_NODE_TYPE_KERNEL,
                  prepareLaunch(driver, {handle, gridX, gridY, gridZ, blockX, blockY, blockZ,
                                         dynamicSharedBytes, arguments, extra}));
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** arguments,
                          void** extra) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    const CUlaunchConfig& it = required(config);
    bool isProgrammatic = false;
    for (const CUlaunchAttribute& attribute : std::span(it.attrs, it.numAttrs)) {
      if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
        fail(CUDA_ERROR_NOT_SUPPORTED, "launch attribute {} is not simulated",
             static_cast<int>(attribute.id));
      }
      isProgrammatic = attribute.value.programmaticStreamSerializationAllowed != 0;
    }
    if (isProgrammatic) checkProgrammatic(driver, handle);
    const Work launch =
        prepareLaunch(driver, {handle, it.gridDimX, it.gridDimY, it.gridDimZ, it.blockDimX,
                               it.blockDimY, it.blockDimZ, it.sharedMemBytes, arguments, extra});
    driver.submit(it.hStream, CU_GRAPH_NODE_TYPE_KERNEL, [=](Driver& device, CUstream stream) {
      if (isProgrammatic) ++device.activity.programmaticLaunches;
      launch(device, stream);
    });
  });
}
