// A warp's access to memory, and the regions that its addresses fall in.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tools/gpusim/state/device_memory.h"
#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

struct Access {
  enum Direction : uint8_t { Read, Write, Update };

  const Instruction& instruction;
  Direction direction;
  Space space;
  LaneMask lanes;  ///< Never empty.
  uint32_t bytes;
  uint32_t alignment;
  const Row& low;  ///< With `high` and `offset`, each lane's address.
  const Row& high;
  int64_t offset;
  std::span<const RowIndex> stored;  ///< The elements of an `st`.
  bool landsLater = false;           ///< The start of a `cp.async`, whose bytes hold no value yet.
};

/// The access by the active lanes of an instruction whose first two inputs are an address.
inline Access accessOf(const Warp& warp, const Instruction& instruction,
                       Access::Direction direction, uint32_t bytes) {
  return {.instruction = instruction,
          .direction = direction,
          .space = instruction.space,
          .lanes = warp.active,
          .bytes = bytes,
          .alignment = bytes,
          .low = warp.input(instruction, 0),
          .high = warp.input(instruction, 1),
          .offset = instruction.immediate};
}

/// A run of valid addresses and the host memory behind it.
struct Region {
  Space space;
  uint64_t start = 0;
  uint64_t bytes = 0;
  std::byte* host = nullptr;
  const Allocation* allocation = nullptr;

  /// Each lane has local memory of its own at the same addresses.
  uint64_t laneStride() const { return space == Space::Local ? bytes : 0; }
};

inline bool hasShortAddresses(Space space) { return windowOf(space) != 0; }

inline uint64_t addressOf(const Access& access, uint32_t lane) {
  const uint64_t address = (uint64_t{access.high[lane]} << 32 | access.low[lane]) + access.offset;
  return hasShortAddresses(access.space) ? static_cast<uint32_t>(address) : address;
}

inline Region regionAt(const Warp& warp, Space space, uint64_t address) {
  const Launch& launch = warp.block->launch;
  const auto isIn = [&](Space candidate) {
    return space == Space::Generic ? (address ^ windowOf(candidate)) >> 32 == 0
                                   : space == candidate;
  };
  const auto window = [&](Space found, uint64_t bytes, std::byte* host) {
    return Region{found, space == Space::Generic ? windowOf(found) : 0, bytes, host};
  };
  if (isIn(Space::Shared)) return window(Space::Shared, launch.sharedBytes(), warp.block->shared);
  if (isIn(Space::Local)) return window(Space::Local, launch.kernel.localBytes, warp.local);
  if (isIn(Space::Parameter)) {
    return window(Space::Parameter, launch.kernel.parameterBytes, launch.parameters);
  }
  const Space found = space == Space::Constant ? space : Space::Global;
  const Allocation* allocation = launch.memory.nearest(address);
  if (!allocation || !allocation->storage) return {found};
  return {found, allocation->address, allocation->bytes, allocation->storage.get(), allocation};
}

/// One lane's access to `space`, and where that lies, for a message.
std::string describe(const Warp& warp, const Access& access, Space space, uint32_t lane);

}  // namespace salicon::gpusim
