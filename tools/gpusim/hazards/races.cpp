#include "tools/gpusim/hazards/races.h"

#include <fmt/format.h>

#include <algorithm>

namespace salicon::gpusim {

void RaceCheck::examine(uint32_t lane, Stamp other, const char* what) const {
  const Block& block = *warp_.block;
  if (block.hazard) return;
  if (space_ == Space::Shared) other.block = block.ordering.block();
  const bool isSameBlock = other.block == block.ordering.block();
  const Scope narrower = std::min(other.scope(), access_.instruction.scope);
  if (narrower >= (isSameBlock ? Scope::Block : Scope::Device)) return;
  const Handoffs& handoffs = block.ordering.handoffsFrom(other);
  if (handoffs.hasAcquired(view_, other) || block.ordering.followsPeer(warp_.index, other)) return;

  const char* missing = narrower == Scope::Block               ? "atomic of device scope"
                        : handoffs.hasObserved(view_, other)   ? "acquire fence after the atomic"
                        : !isSameBlock                         ? "fence and atomic"
                        : other.thread / kLanes != warp_.index ? "barrier"
                                                               : "warp barrier";
  warp_.reportHazard(CUDA_ERROR_LAUNCH_FAILED, access_.instruction, lane,
                     fmt::format("data race: {}\n  and no {} orders it with a {} by {}",
                                 describe(warp_, access_, space_, lane), missing, what,
                                 block.launch.describeThread(other.block, other.thread)));
}

/// No fence or barrier helps: the read-only cache may keep a line until the kernel ends.
void RaceCheck::checkNeverWritten(uint32_t lane, Stamp write) const {
  const Block& block = *warp_.block;
  if (write.clock == 0 || block.hazard) return;
  warp_.reportHazard(
      CUDA_ERROR_LAUNCH_FAILED, access_.instruction, lane,
      fmt::format("stale read: non-coherent {}\n  and was written in this kernel by {}",
                  describe(warp_, access_, space_, lane),
                  block.launch.describeThread(write.block, write.thread)));
}

bool RaceCheck::storesWhatIsThere(uint32_t lane, const std::byte* bytes) const {
  std::array<std::byte, Instruction::kMaxRows * sizeof(uint32_t)> value{};
  store(lane, value.data());
  return !access_.stored.empty() && std::memcmp(value.data(), bytes, access_.bytes) == 0;
}

}  // namespace salicon::gpusim
