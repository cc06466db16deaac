// Names of errors, and the simulator's own calls.
#include "tools/gpusim/driver/driver.h"
#include "tools/gpusim/gpusim.h"

using namespace salicon::gpusim;

namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define SALICON_ERROR(code, description) {code, #code, description}

/// Every code that the simulator returns.
constexpr ErrorText kErrors[] = {
    SALICON_ERROR(CUDA_SUCCESS, "no error"),
    SALICON_ERROR(CUDA_ERROR_INVALID_VALUE, "an argument is invalid"),
    SALICON_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    SALICON_ERROR(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    SALICON_ERROR(CUDA_ERROR_NO_DEVICE, "there is no device"),
    SALICON_ERROR(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    SALICON_ERROR(CUDA_ERROR_INVALID_IMAGE, "the module image is invalid"),
    SALICON_ERROR(CUDA_ERROR_INVALID_CONTEXT, "the context is invalid"),
    SALICON_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "the module has no code for this device"),
    SALICON_ERROR(CUDA_ERROR_INVALID_PTX, "the PTX cannot be loaded"),
    SALICON_ERROR(CUDA_ERROR_INVALID_HANDLE, "a handle is invalid"),
    SALICON_ERROR(CUDA_ERROR_NOT_FOUND, "a name was not found"),
    SALICON_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel made an out-of-bounds access"),
    SALICON_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed"),
    SALICON_ERROR(CUDA_ERROR_ASSERT, "an assertion in a kernel failed"),
    SALICON_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel misused an instruction"),
    SALICON_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel made a misaligned access"),
    SALICON_ERROR(CUDA_ERROR_LAUNCH_FAILED, "a kernel trapped or deadlocked, or work had a hazard"),
    SALICON_ERROR(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support this"),
    SALICON_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured"),
    SALICON_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has been spoilt"),
    SALICON_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                  "the default stream would wait for a capture"),
    SALICON_ERROR(CUDA_ERROR_UNKNOWN, "an unknown error"),
};

CUresult textOf(CUresult code, const char* ErrorText::* field, const char** text) {
  if (!text) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*field;
  }
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

std::string countersJson(const Driver& driver) {
  const Activity& activity = driver.activity;
  Counters total{.hazards = activity.transferHazards};
  std::string kernels;
  for (const auto& [name, counters] : activity.ofKernel) {
    total += counters;
    kernels += fmt::format("{}\n  {{\"name\": \"{}\", {}}}", kernels.empty() ? "" : ",", name,
                           counters.jsonMembers());
  }
  const std::pair<const char*, uint64_t> counts[] = {
      {"allocated_bytes", driver.allocatedBytes},
      {"live_bytes", driver.memory.deviceBytesInUse()},
      {"live_handles", driver.retainCount + driver.modules.size() + driver.streams.createdCount() +
                           driver.events.size() + driver.graphs.size() +
                           driver.executableGraphs.size()},
      {"allocations_in_run", activity.allocations},
      {"driver_calls", activity.calls},
      {"host_waits", activity.hostWaits},
      {"graph_launches", activity.graphLaunches},
      {"graph_updates", activity.graphUpdates},
  };
  std::string json = "{";
  for (const auto& [name, count] : counts) json += fmt::format(R"("{}": {}, )", name, count);
  return json + fmt::format(R"({}, "kernels": [{}]}})", total.jsonMembers(), kernels);
}

}  // namespace

CUresult cuGetErrorName(CUresult code, const char** text) {
  return textOf(code, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return textOf(code, &ErrorText::description, text);
}

const char* gpusim_last_error() { return caller().lastError.c_str(); }

void gpusim_reset_counters() {
  driverCall(__func__, Needs::Tool, [](Driver& driver) {
    driver.countsTransactions = true;
    driver.activity = {};
  });
}

void gpusim_inject_failure(const char* function, unsigned long long callsToSpare, int code) {
  driverCall(__func__, Needs::Tool, [&](Driver& driver) {
    driver.injection = {function ? function : "", callsToSpare, static_cast<CUresult>(code)};
    if (code == CUDA_SUCCESS) driver.injection.reset();
  });
}

const char* gpusim_counters_json() {
  driverCall(__func__, Needs::Tool,
             [](Driver& driver) { caller().countersJson = countersJson(driver); });
  return caller().countersJson.c_str();
}
