#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "tools/gpusim/state/buffers.h"
#include "tools/gpusim/state/kernel.h"
#include "tools/gpusim/state/profile.h"

namespace salicon::gpusim {

class DeviceMemory;

struct Extent : std::array<uint32_t, 3> {
  uint64_t volume() const { return uint64_t{(*this)[0]} * (*this)[1] * (*this)[2]; }

  /// The coordinates of the `index`th point, with x moving fastest.
  Extent point(uint64_t index) const {
    const auto [x, y, z] = static_cast<std::array<uint32_t, 3>>(*this);
    return {{static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
             static_cast<uint32_t>(index / x / y)}};
  }
};

struct Launch {
  const Kernel& kernel;
  const DeviceMemory& memory;
  Extent grid;
  Extent block;
  uint32_t dynamicSharedBytes;
  std::byte* parameters;
  const Buffers& buffers;
  bool findsHazards;
  bool countsTransactions;  ///< Sectors and wavefronts, which are costly to count.
  uint32_t hostThreads;
  std::optional<ProfileOptions> profile;

  bool skipsData() const { return profile && profile->skipsData; }
  uint32_t sharedBytes() const { return kernel.staticSharedBytes + dynamicSharedBytes; }
  Extent cluster() const { return {kernel.clusterSize}; }
  /// How many clusters the grid has along each axis.
  Extent clusters() const;
  /// Blocks are numbered cluster by cluster, and by their ranks within each.
  Extent blockAt(uint64_t number) const;
  LaneMask lanesOf(uint32_t warp) const {
    const uint64_t threads = block.volume() - warp * kLanes;
    return threads >= kLanes ? kAllLanes : (LaneMask{1} << threads) - 1;
  }
  std::string describeBlock(uint64_t number) const;
  std::string describeThread(uint64_t blockIndex, uint32_t threadIndex) const;
};

}  // namespace salicon::gpusim
