#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <stdbool.h>

#include "runtime/core/status.h"

#define QUOTE(text) #text

/// The first release to have all the functions.
enum { kOldestVersion = 12000 };

static salicon_status refuseDriver(int needed, int version, salicon_message* why) {
  fail(why, SALICON_UNSUPPORTED,
       "this library needs a driver for CUDA %d.%d, and the driver is for CUDA %d.%d\n"
       "  try: update the driver",
       needed / 1000, needed % 1000 / 10, version / 1000, version % 1000 / 10);
  return SALICON_UNSUPPORTED;
}

static salicon_status loadFunctions(int cudaVersion, const char* path, Driver* driver,
                                    salicon_message* why) {
  // Unloading a driver that has started threads is not safe, hence RTLD_NODELETE.
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) {
    return fail(why, SALICON_UNSUPPORTED, "this library needs NVIDIA's driver: %s", dlerror());
  }
  const char* missing = NULL;
#define LOAD(function) \
  driver->function = (__typeof__(driver->function))dlsym(library, QUOTE(function));
#define REQUIRE(function) \
  if (!driver->function) missing = QUOTE(function);
  SALICON_DRIVER_FUNCTIONS(LOAD)
  SALICON_DRIVER_FUNCTIONS(REQUIRE)
  SALICON_OPTIONAL_FUNCTIONS(LOAD)
#define HAS(function) &&driver->function
  driver->hasGraphExtensions = CUDA_VERSION >= 12030 SALICON_GRAPH_EXTENSIONS(HAS);
#undef HAS
#undef REQUIRE
#undef LOAD
  dlclose(library);

  // An old driver lacks functions too, and its age is the cause to name.
  int version = 0;
  if (missing && driver->cuDriverGetVersion &&
      driver->cuDriverGetVersion(&version) == CUDA_SUCCESS && version < kOldestVersion) {
    return refuseDriver(cudaVersion / 1000 * 1000, version, why);
  }
  if (!missing) return SALICON_OK;
  return fail(why, SALICON_UNSUPPORTED, "the driver %s does not have %s", path, missing);
}

salicon_status driverCheck(const Driver* driver, CUresult result, const char* action,
                           salicon_message* why) {
  if (result == CUDA_SUCCESS) return SALICON_OK;
  const char* text = NULL;
  driver->cuGetErrorString(result, &text);
  return fail(why,
              result == CUDA_ERROR_OUT_OF_MEMORY ? SALICON_OUT_OF_MEMORY : SALICON_DEVICE_ERROR,
              "%s failed: %s (CUDA error %d)", action, text ? text : "unknown error", (int)result);
}

/// Machine code runs on the later GPUs of its own major version.
static bool hasMachineCode(const SaliconPlan* plan, int capability) {
  for (size_t index = 0; index < plan->archCount; ++index) {
    const int arch = plan->archs[index];
    if (arch / 10 == capability / 10 && arch <= capability) return true;
  }
  return false;
}

static CUresult query(Driver* driver, Gpu* gpu) {
  int major = 0;
  int minor = 0;
  const struct {
    int* value;
    CUdevice_attribute name;
  } attributes[] = {{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
                    {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
                    {&gpu->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
                    {&gpu->sharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN}};
  for (size_t index = 0; index < sizeof attributes / sizeof *attributes; ++index) {
    TRY_DRIVER(
        driver->cuDeviceGetAttribute(attributes[index].value, attributes[index].name, gpu->handle));
  }
  gpu->capability = major * 10 + minor;
  return driver->cuDriverGetVersion(&driver->version);
}

salicon_status checkCompatible(const SaliconPlan* plan, const Driver* driver, const Gpu* gpu,
                               salicon_message* why) {
  const int version = driver->version;
  const int capability = gpu->capability;
  if (plan->isArchSpecific && capability != plan->archs[0]) {
    return fail(why, SALICON_UNSUPPORTED,
                "this library is for sm_%da, which runs only on sm_%d, and the GPU is sm_%d\n"
                "  try: compile it with --arch sm_%d",
                plan->archs[0], plan->archs[0], capability, capability);
  }
  if (capability < plan->archs[0]) {
    return fail(why, SALICON_UNSUPPORTED,
                "this library needs sm_%d or later, and the GPU is sm_%d\n"
                "  try: compile it with --arch sm_%d",
                plan->archs[0], capability, capability);
  }
  for (size_t index = 0; index < plan->kernelCount; ++index) {
    const int sharedBytes = (int)plan->kernels[index].sharedBytes;
    if (sharedBytes <= gpu->sharedBytes) continue;
    return fail(why, SALICON_UNSUPPORTED,
                "this library needs %d bytes of shared memory in a block, and the GPU has %d\n"
                "  try: compile it with --arch sm_%d",
                sharedBytes, gpu->sharedBytes, capability);
  }
  if (plan->tensorMapCount > 0 &&
      !(driver->cuTensorMapEncodeTiled && driver->cuTensorMapEncodeIm2col)) {
    return fail(why, SALICON_UNSUPPORTED, "the driver cannot encode tensor maps");
  }
  // Any driver of the toolkit's major version loads its machine code. Compiling its PTX takes one
  // that is as new as the toolkit.
  const int built = plan->cudaVersion;
  const int needed = hasMachineCode(plan, capability) ? built / 1000 * 1000 : built;
  if (version >= needed) return SALICON_OK;
  refuseDriver(needed, version, why);
  if (version >= kOldestVersion) {
    appendMessage(why, ", or compile for sm_%d with a CUDA %d nvcc", capability, version / 1000);
  }
  return SALICON_UNSUPPORTED;
}

/// The way out of a failure of cuInit, or null.
static const char* remedyFor(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
      return "check CUDA_VISIBLE_DEVICES, and that a container was given the GPU";
    case CUDA_ERROR_STUB_LIBRARY:
      return "take the toolkit's folder of stubs off LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "restart after an update of the driver, and take any other libcuda.so.1 off "
             "LD_LIBRARY_PATH";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "if this process was forked from one that had used CUDA, fork before that, or exec";
    default:
      return NULL;
  }
}

salicon_status driverOpen(int cudaVersion, const salicon_options* options, Driver* driver, Gpu* gpu,
                          salicon_message* why) {
  TRY(loadFunctions(cudaVersion, options->driver ? options->driver : "libcuda.so.1", driver, why));
  const CUresult started = driver->cuInit(0);
  if (driverCheck(driver, started, "starting the CUDA driver", why) != SALICON_OK) {
    if (remedyFor(started)) appendMessage(why, "\n  try: %s", remedyFor(started));
    return SALICON_UNSUPPORTED;
  }
  if (driver->cuDeviceGet(&gpu->handle, options->device) != CUDA_SUCCESS) {
    return fail(why, SALICON_UNSUPPORTED, "this machine has no GPU %d", options->device);
  }
  return driverCheck(driver, query(driver, gpu), "querying the GPU", why);
}
