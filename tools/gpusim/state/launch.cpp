#include "tools/gpusim/state/launch.h"

#include <fmt/format.h>

namespace salicon::gpusim {

Extent Launch::clusters() const {
  const Extent size = cluster();
  return {{grid[0] / size[0], grid[1] / size[1], grid[2] / size[2]}};
}

Extent Launch::blockAt(uint64_t number) const {
  const Extent size = cluster();
  const Extent outer = clusters().point(number / size.volume());
  Extent index = size.point(number % size.volume());
  for (size_t axis = 0; axis < 3; ++axis) index[axis] += outer[axis] * size[axis];
  return index;
}

std::string Launch::describeBlock(uint64_t number) const {
  const Extent index = blockAt(number);
  return fmt::format("block ({}, {}, {})", index[0], index[1], index[2]);
}

std::string Launch::describeThread(uint64_t blockIndex, uint32_t threadIndex) const {
  const Extent inner = block.point(threadIndex);
  return fmt::format("{}, thread ({}, {}, {})", describeBlock(blockIndex), inner[0], inner[1],
                     inner[2]);
}

}  // namespace salicon::gpusim
