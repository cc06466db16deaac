// saliconc builds without the toolkit, so this declares the little that it needs of cuda.h. None of
// these functions has ever had a second version.
#include "tools/options/local_gpu.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

namespace salicon {
namespace {

constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

constexpr int kNotFound = 500;

void* openDriver() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

/// A CUresult.
template <typename... Arguments>
int resultOf(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  return function ? function(arguments...) : kNotFound;
}

/// Whether the driver has the function and it succeeds.
template <typename... Arguments>
bool call(void* driver, const char* name, Arguments... arguments) {
  return resultOf(driver, name, arguments...) == 0;
}

}  // namespace

std::optional<LocalGpu> findLocalGpu(int ordinal) {
  void* driver = openDriver();
  int device = 0;
  if (!driver || !call(driver, "cuInit", 0U) || !call(driver, "cuDeviceGet", &device, ordinal)) {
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

std::optional<LocalDriver> findLocalDriver() {
  void* driver = openDriver();
  if (!driver) return std::nullopt;
  LocalDriver found;
  call(driver, "cuDriverGetVersion", &found.version);
  if (const int result = resultOf(driver, "cuInit", 0U); result != 0) {
    const char* text = nullptr;
    call(driver, "cuGetErrorString", result, &text);
    found.failure = fmt::format("{} (CUDA error {})", text ? text : "unknown error", result);
  }
  return found;
}

}  // namespace salicon
