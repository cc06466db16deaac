#pragma once

#include <cstdint>
#include <vector>

#include "ir/plan/plan.h"

// What a plan takes in memory and in time.
namespace salicon {

/// A buffer's bytes, with the padding that aligns the next one.
int64_t footprint(const Buffer& buffer);

/// For each step, the bytes of the arena that are alive. They never exceed the lower bound.
std::vector<int64_t> liveBytesOf(const Plan& plan);

/// The first launch at which the most is alive.
struct Peak {
  int step = 0;
  /// The arena's buffers that are alive there, largest first. None if there is no such launch.
  std::vector<BufferId> buffers;
};

Peak peakOf(const Plan& plan);

/// A rough measure of a run's time, in floating-point operations, to compare plans of one model.
/// `launchCost` is what starting a kernel costs in the same unit.
double costOf(const Plan& plan, double launchCost);

}  // namespace salicon
