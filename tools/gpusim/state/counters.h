#pragma once

#include <cstdint>
#include <string>

namespace salicon::gpusim {

/// The work that kernels did. docs/simulator.md defines each count.
struct Counters {
  uint64_t launches = 0;
  uint64_t hazards = 0;
  uint64_t blocks = 0;
  uint64_t instructions = 0;
  uint64_t tensorCoreFlops = 0;
  uint64_t warpgroupFlops = 0;
  uint64_t scalarFlops = 0;
  uint64_t specialFunctions = 0;
  uint64_t globalBytesRequested = 0;
  uint64_t globalBytesMoved = 0;
  uint64_t distinctBytesRead = 0;
  uint64_t distinctBytesWritten = 0;
  uint64_t sharedWavefronts = 0;
  uint64_t sharedWavefrontsIdeal = 0;
  uint64_t busiestBlockInstructions = 0;
  uint64_t busiestBlockTensorCoreFlops = 0;

  Counters& operator+=(const Counters& other);

  /// The members of a JSON object, without its braces.
  std::string jsonMembers() const;
};

}  // namespace salicon::gpusim
