// What a floor is computed from: each block's demands on the units of a multiprocessor.
// docs/simulator.md defines each count.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>

namespace salicon::gpusim {

struct Launch;
struct Counters;

struct ProfileOptions {
  /// Tensor cores compute nothing, and bulk copies move nothing. Both are still counted.
  bool skipsData = false;
  /// Only every such cluster runs.
  uint32_t clusterStride = 1;
};

struct BlockProfile {
  uint64_t tensorCoreFlops = 0;
  uint64_t warpgroupFlops = 0;
  uint64_t byteFlops = 0;
  uint64_t tensorFloatFlops = 0;
  uint64_t wideScalarFlops = 0;
  uint64_t specialFunctions = 0;
  uint64_t sharedWavefronts = 0;
  uint64_t cacheBytesRead = 0;
  uint64_t cacheBytesWritten = 0;
  uint64_t operations = 0;
  uint64_t busiestWarpOperations = 0;
  uint64_t busiestWarpRoundTrips = 0;

  auto operator<=>(const BlockProfile&) const = default;
};

/// How many blocks of a launch had each profile.
using BlockProfiles = std::map<BlockProfile, uint64_t>;

/// One launch as a JSON object.
std::string profileJson(const Launch& launch, const Counters& counters,
                        const BlockProfiles& blocks);

}  // namespace salicon::gpusim
