#pragma once

#include <span>
#include <string_view>

#include "backend/common/kernel_template.h"
#include "backend/cuda/tile/gpus.h"

// How fast GPUs are. This only steers the choice of kernels.
namespace salicon::cuda {

/// What a GPU's makers publish. The rates are for one cycle of one multiprocessor.
struct Peaks {
  int multiprocessors;
  /// At its boost clock.
  double gigahertz;
  /// Multiply-adds of F32, and dense ones of F16 into F32.
  int scalarRate;
  int tensorRate;
  /// A second, from DRAM.
  double gigabytes;
  /// The second-level cache.
  double cacheMebibytes;
};

/// What a GPU sustains, with its power limit and its overheads. `python -m bench.cost_model` fits
/// these to published times.
struct Sustained {
  /// Shares of the peaks.
  double tensorShare;
  /// The same for 8-bit operands, whose peak is twice as high.
  double byteShare;
  double scalarShare;
  double memoryShare;
  /// From the cache to each multiprocessor in a cycle, while all of them read.
  double cacheBytesPerCycle;
  /// What any kernel takes, in a graph.
  double launchMicroseconds;
  /// Of a load from memory, in cycles.
  double latency;
  /// The share of a unit's time that is added to that of a busier one.
  double exposure;
};

struct Rates {
  std::string_view name;
  int capability;
  Peaks peak;
  Sustained sustained;

  double secondsFor(double cycles) const { return cycles / (peak.gigahertz * 1e9); }
  /// What can stay in the cache while other data streams through it.
  int64_t cachedBytes() const { return static_cast<int64_t>(peak.cacheMebibytes * (1 << 20) / 3); }
  /// For one of `readers` multiprocessors.
  double cacheBytesPerCycle(double readers) const;
  /// The cycles of a multiprocessor's tensor cores for a tile whose K is `lineBytes` long.
  double tensorCycles(int64_t m, int64_t n, int64_t lineBytes, bool usesWarpgroups,
                      bool ofBytes = false) const;
  double scalarCycles(int64_t multiplyAdds) const;
  /// The time of units that work side by side, though never perfectly.
  double overlap(std::initializer_list<double> times) const;
  /// The seconds of a kernel, from the cycles of its busiest multiprocessor and its bytes of DRAM.
  double kernelSeconds(double cycles, double bytes) const;
};

/// The tool that fits them may change them. Nothing else does.
std::span<Rates> knownRates();

/// Those of the known GPU of the target's architecture that is nearest in size.
Rates ratesOf(const CudaTarget& target);

Roofline rooflineOf(const CudaTarget& target);

}  // namespace salicon::cuda
