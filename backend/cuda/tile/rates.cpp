#include "backend/cuda/tile/rates.h"

#include <algorithm>
#include <array>

namespace salicon::cuda {
namespace {

constexpr Sustained kT4{0.6, 0.6, 0.49, 0.8, 24, 2, 700, 0.15};
constexpr Sustained kA100{1, 0.95, 0.918, 0.686, 33, 3.15, 812, 0.14};
constexpr Sustained kL4{0.4, 0.4, 0.3, 0.8, 20, 2, 700, 0.15};
constexpr Sustained kL40S{0.714, 0.633, 0.6, 0.816, 17.4, 1.8, 1200, 0.07};
constexpr Sustained kH100{0.857, 0.9, 0.78, 0.776, 48.3, 1.58, 700, 0.09};

}  // namespace

// A GPU with no published times takes what its nearest relative sustains.
std::span<Rates> knownRates() {
  static std::array table = std::to_array<Rates>({
      {"T4", 75, {40, 1.59, 64, 512, 320, 4}, kT4},
      {"A100", 80, {108, 1.41, 64, 1024, 2039, 40}, kA100},
      {"A10", 86, {72, 1.695, 128, 512, 600, 6}, kL40S},
      {"RTX 3090", 86, {82, 1.695, 128, 256, 936, 6}, kL40S},
      {"Jetson AGX Orin", 87, {16, 1.3, 128, 1024, 205, 4}, kA100},
      {"L4", 89, {58, 2.04, 128, 512, 300, 48}, kL4},
      {"RTX 4090", 89, {128, 2.52, 128, 256, 1008, 72}, kL40S},
      {"L40S", 89, {142, 2.52, 128, 512, 864, 96}, kL40S},
      {"H100 PCIe", 90, {114, 1.755, 128, 2048, 2000, 50}, kH100},
      {"H100", 90, {132, 1.98, 128, 2048, 3350, 50}, kH100},
      {"B200", 100, {148, 1.965, 128, 4096, 7700, 126}, kH100},
      {"B300", 103, {148, 1.965, 128, 4096, 7700, 126}, kH100},
      {"Jetson Thor", 110, {20, 1.575, 128, 4096, 273, 32}, kH100},
      {"RTX 5090", 120, {170, 2.41, 128, 256, 1792, 96}, kL40S},
      {"GB10", 121, {48, 2.42, 128, 512, 273, 24}, kL40S},
  });
  return table;
}

Rates ratesOf(const CudaTarget& target) {
  const Gpu gpu = typicalGpu(target);
  Rates rates = std::ranges::min(knownRates(), {}, [&](const Rates& it) {
    return std::pair(std::abs(it.capability - gpu.capability),
                     std::abs(it.peak.multiprocessors - gpu.multiprocessors));
  });
  rates.peak.multiprocessors = gpu.multiprocessors;
  return rates;
}

double Rates::cacheBytesPerCycle(double readers) const {
  constexpr double kOfOnePort = 56;
  return std::min(kOfOnePort, sustained.cacheBytesPerCycle * peak.multiprocessors / readers);
}

double Rates::tensorCycles(int64_t m, int64_t n, int64_t lineBytes, bool usesWarpgroups,
                           bool ofBytes) const {
  // From sm_90 on, `mma.sync` cannot keep the tensor cores busy.
  constexpr int kMostByWarps = 1360;
  const int rate = usesWarpgroups ? peak.tensorRate : std::min(peak.tensorRate, kMostByWarps);
  const double share = ofBytes ? sustained.byteShare : sustained.tensorShare;
  return static_cast<double>(m * n * lineBytes) / 2 / (rate * share);
}

double Rates::scalarCycles(int64_t multiplyAdds) const {
  return static_cast<double>(multiplyAdds) / (peak.scalarRate * sustained.scalarShare);
}

double Rates::overlap(std::initializer_list<double> times) const {
  // What a unit adds falls quickly as it has time to spare.
  const double longest = std::max(times);
  if (longest == 0) return 0;
  double beside = -1;
  for (const double time : times) beside += time * time * time / (longest * longest * longest);
  return longest * (1 + sustained.exposure * beside);
}

double Rates::kernelSeconds(double cycles, double bytes) const {
  // Nothing streams before the first load has come back, or after the last.
  const double streaming =
      secondsFor(2 * sustained.latency) + bytes / (peak.gigabytes * 1e9 * sustained.memoryShare);
  return sustained.launchMicroseconds * 1e-6 + overlap({secondsFor(cycles), streaming});
}

Roofline rooflineOf(const CudaTarget& target) {
  const Rates rates = ratesOf(target);
  return {.flops = 2 * rates.peak.multiprocessors / rates.secondsFor(rates.scalarCycles(1)),
          .bytes = rates.peak.gigabytes * 1e9 * rates.sustained.memoryShare,
          .latency = rates.kernelSeconds(0, 0)};
}

}  // namespace salicon::cuda
