#include "tools/gpusim/hazards/register_checks.h"

#include <algorithm>

namespace salicon::gpusim {

void checkRegisterUse(Warp& warp, const Instruction& instruction) {
  const Launch& launch = warp.block->launch;
  if (!launch.findsHazards) return;
  const RegisterUse& use = launch.kernel.registerUses[instruction.immediate];
  const auto isLent = [&](uint32_t index) {
    return warp.watched[index].lentAt > warp.multiplies.completed;
  };
  // ptxas gives both sides of a move one register, so a move only passes their state on.
  const bool isMoveOfLent = use.isMove && isLent(use.read[0]);
  if (!isMoveOfLent &&
      (std::ranges::any_of(use.read, isLent) || std::ranges::any_of(use.written, isLent))) {
    warp.reportHazard(CUDA_ERROR_LAUNCH_FAILED, instruction, std::countr_zero(warp.active),
                      "a register is used while a wgmma has it: no wgmma.wait_group has waited");
  }
  for (const uint32_t index : use.written) {
    warp.watched[index] = use.isMove ? warp.watched[use.read[0]]
                                     : WatchedRegister{.writtenAt = warp.multiplyFences + 1};
  }
}

void lendRegisters(Warp& warp, const Instruction& instruction,
                   std::span<const uint32_t> registers) {
  uint32_t latestWrite = 1;
  for (const uint32_t index : registers) {
    latestWrite = std::max(latestWrite, warp.watched[index].writtenAt);
    warp.watched[index].lentAt = warp.multiplies.committed() + 1;
  }
  if (latestWrite <= warp.multiplyFences) return;
  warp.reportHazard(
      CUDA_ERROR_LAUNCH_FAILED, instruction, 0,
      "a missing wgmma.fence: none has come since this wgmma's registers were written");
}

}  // namespace salicon::gpusim
