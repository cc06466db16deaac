#include "tools/gpusim/state/vectorise.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace salicon::gpusim {
namespace {

HostVectors supportedVectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return HostVectors::Avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    return HostVectors::Avx2;
  }
#endif
  return HostVectors::Baseline;
}

HostVectors allowedVectors() {
  const char* setting = std::getenv("SALICON_SIM_VECTORS");
  const std::string_view name = setting ? setting : "";
  if (name == "baseline") return HostVectors::Baseline;
  return name == "avx2" ? HostVectors::Avx2 : HostVectors::Avx512;
}

}  // namespace

HostVectors hostVectors() {
  static const HostVectors kVectors = std::min(supportedVectors(), allowedVectors());
  return kVectors;
}

}  // namespace salicon::gpusim
