// The simulator's own calls.
#include <fmt/ranges.h>

#include <algorithm>

#include "tools/gpusim/driver/driver.h"
#include "tools/gpusim/gpusim.h"

using namespace salicon::gpusim;

namespace {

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
                           driver.executableGraphs.size() + driver.memory.pinnedCount()},
      {"allocations_in_run", activity.allocations},
      {"driver_calls", activity.calls},
      {"host_waits", activity.hostWaits},
      {"pageable_copies", activity.pageableCopies},
      {"graph_launches", activity.graphLaunches},
      {"graph_updates", activity.graphUpdates},
      {"programmatic_launches", activity.programmaticLaunches},
  };
  std::string json = "{";
  for (const auto& [name, count] : counts) json += fmt::format(R"("{}": {}, )", name, count);
  return json + fmt::format(R"({}, "kernels": [{}]}})", total.jsonMembers(), kernels);
}

}  // namespace

const char* gpusim_last_error() { return caller().lastError.c_str(); }

void gpusim_reset_counters() {
  driverCall(__func__, Needs::Tool, [](Driver& driver) {
    driver.countsTransactions = true;
    driver.activity = {};
  });
}

void gpusim_start_profile(int skipsData, unsigned clusterStride) {
  driverCall(__func__, Needs::Tool, [&](Driver& driver) {
    driver.profile = {.options = {skipsData != 0, std::max(clusterStride, 1U)}};
  });
}

const char* gpusim_finish_profile() {
  driverCall(__func__, Needs::Tool, [](Driver& driver) {
    const Profile profile = std::exchange(driver.profile, {}).value_or(Profile());
    caller().profileJson = fmt::format("[{}]", fmt::join(profile.launches, ",\n"));
  });
  return caller().profileJson.c_str();
}

void gpusim_inject_failure(const char* function, unsigned long long callsToSpare, int code) {
  driverCall(__func__, Needs::Tool, [&](Driver& driver) {
    driver.injection = {function ? function : "", callsToSpare, static_cast<CUresult>(code)};
    if (code == CUDA_SUCCESS) driver.injection.reset();
  });
}

void gpusim_give_to_another_gpu(unsigned long long allocation) {
  driverCall(__func__, Needs::Tool,
             [&](Driver& driver) { driver.allocationsOfAnotherGpu.insert(allocation); });
}

const char* gpusim_counters_json() {
  driverCall(__func__, Needs::Tool,
             [](Driver& driver) { caller().countersJson = countersJson(driver); });
  return caller().countersJson.c_str();
}
