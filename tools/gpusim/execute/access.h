// The one door between kernels and memory: every load, store, atomic and copy is resolved here.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tools/gpusim/execute/warp.h"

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

/// Checks an access, counts it, and finds each lane's bytes on the host. Lanes that take no part
/// get pointers that are safe to read, so that a load needs no mask. Throws on a fault.
void resolve(Warp& warp, const Access& access, HostPointers& pointers);

/// One lane's access to `space`, and where that lies, for a message.
std::string describe(const Warp& warp, const Access& access, Space space, uint32_t lane);

}  // namespace salicon::gpusim
