#include "tools/gpusim/state/access.h"

#include <fmt/format.h>

namespace salicon::gpusim {

std::string describe(const Warp& warp, const Access& access, Space space, uint32_t lane) {
  constexpr const char* kDirections[] = {"read", "write", "atomic update"};
  constexpr const char* kSpaces[] = {"generic", "global", "constant",
                                     "shared",  "local",  "parameter"};
  const char* name = kSpaces[static_cast<int>(space)];
  const uint64_t address = addressOf(access, lane);
  const std::string place =
      hasShortAddresses(space)
          ? fmt::format("at offset {} of {} bytes of {} memory", static_cast<int32_t>(address),
                        regionAt(warp, space, address).bytes, name)
          : warp.block->launch.memory.describe(address);
  return fmt::format("{} {} of {} bytes at {:#x}\n  which is {}", name,
                     kDirections[access.direction], access.bytes, address, place);
}

}  // namespace salicon::gpusim
