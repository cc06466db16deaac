// What the instructions that signal an mbarrier share.
#pragma once

#include "tools/gpusim/builder/operation.h"
#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

/// One lane of a warp at an instruction.
struct Thread {
  Warp& warp;
  const Instruction& instruction;
  uint32_t lane;

  uint32_t input(size_t slot) const { return warp.input(instruction, slot)[lane]; }
  uint64_t wideInput(size_t slot) const { return uint64_t{input(slot + 1)} << 32 | input(slot); }
  [[noreturn]] void fault(CUresult code, std::string_view what) const {
    warp.fault(code, instruction, lane, what);
  }
  void reportHazard(std::string_view what) const {
    if (!warp.block->launch.findsHazards) return;
    warp.reportHazard(CUDA_ERROR_LAUNCH_FAILED, instruction, lane, what);
  }
};

/// A place in the shared memory of some block of the cluster.
struct SharedPlace {
  Block& block;
  uint32_t offset;
};

/// What a `shared::cluster` address means to a thread. One that `mapa` did not make is its own
/// block's.
SharedPlace placeOf(const Thread& thread, uint32_t address);

/// The mbarrier at a place. Faults if there is none, and reports a hazard if the thread is not
/// ordered after its initialization.
MBarrier& mbarrierAt(const Thread& thread, SharedPlace place);

/// The event of a copy that completes on the mbarrier now, which its phase will release.
Event completeCopy(Block& block, MBarrier& mbarrier);

/// Counts arrivals, and bytes that are expected or, if negative, have come. Completes the phase if
/// nothing more is pending.
void signal(const Thread& thread, MBarrier& mbarrier, int64_t arrivals, int64_t bytes);

/// The low word of a shared or generic address, as one row.
Value readSharedAddress(Operation& operation, size_t index);

}  // namespace salicon::gpusim
