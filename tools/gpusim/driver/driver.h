// The driver's state, and the frame around each call. Calls run one at a time and each finishes its
// work before it returns.
#pragma once

#include <cuda.h>
#include <sys/types.h>

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/gpusim/driver/gpu.h"
#include "tools/gpusim/driver/graph.h"
#include "tools/gpusim/driver/module.h"
#include "tools/gpusim/driver/streams.h"
#include "tools/gpusim/driver/work.h"
#include "tools/gpusim/error.h"
#include "tools/gpusim/state/counters.h"
#include "tools/gpusim/state/device_memory.h"
#include "tools/gpusim/state/profile.h"

namespace salicon::gpusim {

/// What to do about a mistake that a GPU would let pass.
enum class HazardPolicy : uint8_t { Ignore, Report, Fail };

/// What the driver has been asked to do. docs/simulator.md defines each count.
struct Activity {
  uint64_t allocations = 0;
  uint64_t calls = 0;
  uint64_t hostWaits = 0;
  uint64_t pageableCopies = 0;
  uint64_t graphLaunches = 0;
  uint64_t graphUpdates = 0;
  uint64_t programmaticLaunches = 0;
  uint64_t transferHazards = 0;
  std::map<std::string, Counters> ofKernel;
};

/// A failure that a tool has asked for.
struct Injection {
  std::string function;  ///< Empty for any.
  uint64_t callsToSpare;
  CUresult code;
};

struct Profile {
  ProfileOptions options;
  std::vector<std::string> launches;  ///< As JSON.
};

/// The one device and its primary context.
struct Driver {
  const Gpu* initialGpu = nullptr;  ///< Set by cuInit, as are the next four.
  pid_t process = 0;
  uint64_t memoryBytes = 0;
  uint32_t hostThreads = 1;
  HazardPolicy hazards = HazardPolicy::Report;

  int retainCount = 0;
  DeviceMemory memory;
  std::set<uint64_t> allocationsOfAnotherGpu;
  std::list<Module> modules;
  std::map<CUfunction, Function*> functions;
  Streams streams;
  std::map<CUstream, Capture> captures;
  std::vector<Arrival> arrivals;
  std::map<CUevent, Progress> events;
  std::map<CUgraph, Graph> graphs;
  std::map<CUgraphExec, ExecutableGraph> executableGraphs;
  uintptr_t lastHandle = 0x1000;  ///< Above the handles of the default streams.

  bool countsTransactions = false;
  uint64_t allocatedBytes = 0;
  Activity activity;
  std::optional<Profile> profile;
  std::optional<Injection> injection;

  /// The GPU as the calling thread sees it.
  const Gpu& gpu() const;
  /// A profile that leaves work out makes the checks meaningless.
  bool findsHazards() const;
  CUcontext context() { return reinterpret_cast<CUcontext>(this); }

  template <typename Handle>
  Handle newHandle() {
    return reinterpret_cast<Handle>(++lastHandle);
  }

  /// Does the work now, unless the stream is being captured.
  void submit(CUstream stream, CUgraphNodeType type, Work work);
  /// Each of these throws, and spoils the captures that the call would disturb. The first is for
  /// any use of a stream, the second for a use that cannot be captured, and the third for what
  /// cuda.h calls a potentially unsafe call.
  void checkStream(CUstream stream);
  void checkNotCaptured(CUstream stream);
  void checkSafeDuringCaptures();
  /// Whether the stream is the default one, and would wait for one that is being captured.
  bool dependsOnCapture(CUstream stream, CUstream captured);
  void waitOnHost(const Progress& progress);

  /// Records work that has been done, with any hazard found in it, and acts on the policy. `count`
  /// is of the hazards in work of this name, of which only the first is printed.
  void account(CUstream stream, const std::string& name, std::span<const Touch> touched,
               std::optional<Error> hazard, uint64_t& count);
};

/// The object behind a handle.
template <typename Table>
auto& lookUp(Table& table, typename Table::key_type handle, const char* kind) {
  const auto entry = table.find(handle);
  if (entry == table.end()) fail(CUDA_ERROR_INVALID_HANDLE, "there is no such {}", kind);
  return entry->second;
}

/// What the driver keeps for each host thread.
struct Caller {
  std::vector<CUcontext> contexts;  ///< The last is current.
  /// Set if the thread's last cuInit came from a library, or under SALICON_SIM_ARCH. Libraries for
  /// several architectures can so be alive at once, for each asks about its GPU and loads its
  /// kernels straight after that.
  const Gpu* gpuOfLibrary = nullptr;
  CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::string lastError;
  std::string countersJson;
  std::string profileJson;
};

Caller& caller();

/// A `Tool` call is the simulator's own: it is not counted, and no failure is injected into it.
/// From `Parent` on, a call fails in a process that was forked after cuInit.
enum class Needs : uint8_t { Tool, Nothing, Parent, Init, Context };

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
