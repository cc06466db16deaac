// Every load, store, atomic and copy reaches memory through `resolve`.
#pragma once

#include "tools/gpusim/state/access.h"

namespace salicon::gpusim {

/// Checks an access, counts it, and finds each lane's bytes on the host. Lanes that take no part
/// get pointers that are safe to read, so that a load needs no mask. Throws on a fault.
void resolve(Warp& warp, const Access& access, HostPointers& pointers);

/// The same for `bytes` at `address` that one lane reaches with a bulk copy, or as its tensor map.
/// They are never in shared memory.
std::byte* resolveSpan(Warp& warp, const Instruction& instruction, uint32_t lane,
                       Access::Direction direction, uint64_t address, uint32_t bytes);

}  // namespace salicon::gpusim
