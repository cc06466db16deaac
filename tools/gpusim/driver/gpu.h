#pragma once

#include <cstdint>
#include <string_view>

#include "tools/gpusim/state/launch.h"

namespace salicon::gpusim {

/// What differs among the GPUs that can be simulated.
struct Gpu {
  int architecture;
  int multiprocessors;
  int threadsPerMultiprocessor;
  uint32_t optInSharedBytes;  ///< The most that a block may have, if its kernel asks.
  uint64_t memoryBytes;
  /// What the driver says of it. A kernel that reaches pageable memory here faults all the same.
  bool addressesPageableMemory = false;
};

// Limits that all of them share.
constexpr uint32_t kMaxThreads = 1024;
constexpr uint32_t kMaxClusterBlocks = 8;
constexpr uint32_t kDefaultSharedBytes = 48 * 1024;
constexpr Extent kMaxBlock{{1024, 1024, 64}};
constexpr Extent kMaxGrid{{0x7FFFFFFF, 65535, 65535}};

/// The GPU for a name such as "sm_80" or "sm_90a". Throws an Error that lists the known names.
const Gpu& gpuNamed(std::string_view name);

}  // namespace salicon::gpusim
