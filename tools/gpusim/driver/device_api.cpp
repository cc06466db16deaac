// Driver calls about the device and its context. cuda.h declares them, and renames many to _v2.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "tools/gpusim/driver/driver.h"
#include "tools/gpusim/driver/library.h"

using namespace salicon::gpusim;

namespace {

std::string_view setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value && *value != '\0' ? value : otherwise;
}

HazardPolicy chooseHazardPolicy() {
  const std::string_view name = setting("SALICON_SIM_HAZARDS", "report");
  if (name == "ignore") return HazardPolicy::Ignore;
  if (name == "report") return HazardPolicy::Report;
  if (name == "fail") return HazardPolicy::Fail;
  fail(CUDA_ERROR_INVALID_VALUE,
       "SALICON_SIM_HAZARDS is '{}', which is none of: ignore report fail", name);
}

template <typename Number>
Number numberSetting(const char* name, Number otherwise, const char* expected) {
  const std::string_view text = setting(name, "");
  if (text.empty()) return otherwise;
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (end == text.end() && error == std::errc()) return number;
  fail(CUDA_ERROR_INVALID_VALUE, "{} is '{}', which is not {}", name, text, expected);
}

uint32_t chooseHostThreads() {
  cpu_set_t allowed;
  const int usable = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return std::clamp(numberSetting("SALICON_SIM_THREADS", usable, "a number of threads"), 1, 1024);
}

/// The first of a library's architectures, which its kernels are tuned for. A GPU that the user
/// has chosen comes before that.
const Gpu* gpuFor(const salicon_info* library) {
  if (const auto chosen = setting("SALICON_SIM_ARCH", ""); !chosen.empty())
    return &gpuNamed(chosen);
  if (!library) return nullptr;
  const std::string_view architectures = library->arch;
  if (!architectures.starts_with("sm_")) return nullptr;
  return &gpuNamed(architectures.substr(0, architectures.find_first_of(",a")));
}

void checkDevice(CUdevice device) {
  if (device != 0) fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {}, only device 0", device);
}

void checkContext(Driver& driver, CUcontext context) {
  if (context != driver.context()) fail(CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
}

int64_t attributeOf(const Gpu& gpu, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return gpu.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return gpu.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return gpu.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return gpu.threadsPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return kMaxThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return kMaxBlock[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return kMaxGrid[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return gpu.optInSharedBytes;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return kLanes;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
      return 1;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
      return gpu.addressesPageableMemory ? 1 : 0;
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "device attribute {} is not simulated",
           static_cast<int>(attribute));
  }
}

void resetContext(Driver& driver) {
  driver.functions.clear();
  driver.modules.clear();
  driver.streams = {};
  driver.captures.clear();
  driver.arrivals.clear();
  driver.graphs.clear();
  driver.executableGraphs.clear();
  driver.events.clear();
  driver.memory.freeAll();
  driver.allocationsOfAnotherGpu.clear();
}

}  // namespace

CUresult cuInit(unsigned int flags) {
  const salicon_info* library = libraryHolding(__builtin_return_address(0));
  return driverCall(__func__, Needs::Parent, [&](Driver& driver) {
    if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    const Gpu* own = caller().gpuOfLibrary = gpuFor(library);
    // With no context alive nothing depends on the GPU, so one process can try several.
    if (driver.retainCount > 0) return;
    const Gpu& gpu = own ? *own : gpuNamed("sm_80");
    driver.memoryBytes = numberSetting("SALICON_SIM_MEMORY", gpu.memoryBytes, "a number of bytes");
    driver.hostThreads = chooseHostThreads();
    driver.hazards = chooseHazardPolicy();
    driver.process = getpid();
    driver.initialGpu = &gpu;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return driverCall(__func__, Needs::Nothing, [&](Driver&) {
    required(version) = numberSetting("SALICON_SIM_DRIVER", CUDA_VERSION, "a version like 12040");
  });
}

CUresult cuDeviceGetCount(int* count) {
  return driverCall(__func__, Needs::Init, [&](Driver&) { required(count) = 1; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driverCall(__func__, Needs::Init, [&](Driver&) {
    checkDevice(ordinal);
    required(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    checkDevice(device);
    std::snprintf(&required(name), std::max(capacity, 0), "Salicon GPU simulator (sm_%d)",
                  driver.gpu().architecture);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    checkDevice(device);
    required(value) = attributeOf(driver.gpu(), attribute);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    checkDevice(device);
    required(bytes) = driver.memoryBytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    checkDevice(device);
    required(context) = driver.context();
    ++driver.retainCount;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    checkDevice(device);
    if (driver.retainCount == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--driver.retainCount == 0) resetContext(driver);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    checkContext(driver, context);
    caller().contexts.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return driverCall(__func__, Needs::Init, [&](Driver&) {
    std::vector<CUcontext>& contexts = caller().contexts;
    if (contexts.empty()) fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (context) *context = contexts.back();
    contexts.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    if (context) checkContext(driver, context);
    std::vector<CUcontext>& contexts = caller().contexts;
    if (!contexts.empty()) contexts.pop_back();
    if (context) contexts.push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return driverCall(__func__, Needs::Init, [&](Driver&) {
    required(context) = caller().contexts.empty() ? nullptr : caller().contexts.back();
  });
}

CUresult cuCtxSynchronize() {
  return driverCall(__func__, Needs::Context,
                    [](Driver& driver) { driver.waitOnHost(driver.streams.progressOfAll()); });
}
