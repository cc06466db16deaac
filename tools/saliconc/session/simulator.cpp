#include "tools/saliconc/session/simulator.h"

#include <dlfcn.h>

#include <filesystem>

#include "ir/support/error.h"

namespace salicon {
namespace {

constexpr const char* kCountersFunction = "gpusim_counters_json";

template <typename Result>
Result call(void* library, const char* name) {
  const auto function = reinterpret_cast<Result (*)()>(dlsym(library, name));
  if (!function) refuse(ErrorCode::MissingTool, "the simulator does not have {}", name);
  return function();
}

std::filesystem::path locate() {
  const std::filesystem::path compiler = std::filesystem::canonical("/proc/self/exe");
  return compiler.parent_path().parent_path() / "lib/gpusim/libcuda.so.1";
}

}  // namespace

Simulator::Simulator() : path_(locate()), library_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!library_) {
    refuse(ErrorCode::MissingTool,
           "cannot load the simulator: {}\n  it is built only where CUDA is installed", dlerror());
  }
}

bool Simulator::isBuilt() { return std::filesystem::exists(locate()); }

bool Simulator::standsInForDriver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return driver && dlsym(driver, kCountersFunction);
}

std::string Simulator::countersJson() const {
  return call<const char*>(library_, kCountersFunction);
}

void Simulator::resetCounters() const { call<void>(library_, "gpusim_reset_counters"); }

}  // namespace salicon
