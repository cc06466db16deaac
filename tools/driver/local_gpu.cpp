// saliconc builds without the toolkit, so this declares the little that it needs of cuda.h. None of
// these functions has ever had a second version.
#include "tools/driver/local_gpu.h"

#include <dlfcn.h>

#include <array>

namespace salicon {
namespace {

constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

/// Whether the driver has the function and it succeeds.
template <typename... Arguments>
bool call(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  return function && function(arguments...) == 0;
}

}  // namespace

std::optional<LocalGpu> findLocalGpu() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  int device = 0;
  if (!driver || !call(driver, "cuInit", 0U) || !call(driver, "cuDeviceGet", &device, 0)) {
    return std::nullopt;
  }
  const auto attribute = [&](int which) {
    int value = 0;
    return call(driver, "cuDeviceGetAttribute", &value, which, device) ? value : 0;
  };
  std::array<char, 256> name{};
  call(driver, "cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
  return LocalGpu{.name = name.data(),
                  .capability = attribute(kCapabilityMajor) * 10 + attribute(kCapabilityMinor),
                  .multiprocessors = attribute(kMultiprocessorCount)};
}

}  // namespace salicon
