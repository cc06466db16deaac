// The driver's state, and the frame around each call. Calls run one at a time and each finishes its
// work before it returns, so streams and events are only handles.
#pragma once

#include <cuda.h>

#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/gpusim/driver/gpu.h"
#include "tools/gpusim/driver/module.h"
#include "tools/gpusim/error.h"
#include "tools/gpusim/execute/counters.h"
#include "tools/gpusim/execute/device_memory.h"

namespace salicon::gpusim {

/// The one device and its primary context.
struct Driver {
  const Gpu* gpu = nullptr;  ///< Set by cuInit.
  uint32_t hostThreads = 1;

  int retainCount = 0;
  DeviceMemory memory;
  std::list<Module> modules;
  std::map<CUfunction, Function*> functions;
  std::set<CUstream> streams;
  std::set<CUevent> events;
  uintptr_t lastHandle = 0x1000;  ///< Above the handles of the default streams.

  bool countsTransactions = false;
  uint64_t allocatedBytes = 0;
  uint64_t allocationsSinceReset = 0;
  std::map<std::string, Counters> countersOfKernel;

  CUcontext context() { return reinterpret_cast<CUcontext>(this); }
  void checkStream(CUstream stream) const;
};

/// What the driver keeps for each host thread.
struct Caller {
  std::vector<CUcontext> contexts;  ///< The last is current.
  std::string lastError;
  std::string countersJson;
};

Caller& caller();

enum class Needs : uint8_t { Nothing, Init, Context };

/// Runs the body of the driver call `name` under the driver's lock. An Error that it throws is
/// printed, kept for gpusim_last_error and returned as its code.
CUresult driverCall(const char* name, Needs needs, const std::function<void(Driver&)>& body);

/// The object behind a pointer argument.
template <typename T>
T& required(T* pointer) {
  if (!pointer) fail(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return *pointer;
}

}  // namespace salicon::gpusim
