#include "tools/gpusim/state/launch.h"

#include <fmt/format.h>

namespace salicon::gpusim {

std::string Launch::describeThread(uint64_t blockIndex, uint32_t threadIndex) const {
  const Extent outer = grid.point(blockIndex);
  const Extent inner = block.point(threadIndex);
  return fmt::format("block ({}, {}, {}), thread ({}, {}, {})", outer[0], outer[1], outer[2],
                     inner[0], inner[1], inner[2]);
}

}  // namespace salicon::gpusim
