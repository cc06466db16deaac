#include "tools/gpusim/hazards/races.h"

#include <fmt/format.h>

namespace salicon::gpusim {

void RaceCheck::examine(uint32_t lane, Stamp other, const char* what) const {
  const Block& block = *warp_.block;
  if (block.hazard || (other.isAtomic && access_.instruction.isAtomic)) return;
  if (space_ == Space::Shared) other.block = block.ordering.block();
  if (block.ordering.hasAcquired(warp_.index, other)) return;

  const char* missing = other.block != block.ordering.block()  ? "fence and atomic"
                        : other.thread / kLanes != warp_.index ? "barrier"
                                                               : "warp barrier";
  warp_.reportHazard(CUDA_ERROR_LAUNCH_FAILED, access_.instruction, lane,
                     fmt::format("data race: {}\n  and no {} orders it with a {} by {}",
                                 describe(warp_, access_, space_, lane), missing, what,
                                 block.launch.describeThread(other.block, other.thread)));
}

bool RaceCheck::storesWhatIsThere(uint32_t lane, const std::byte* bytes) const {
  std::array<std::byte, Instruction::kMaxRows * sizeof(uint32_t)> value{};
  store(lane, value.data());
  return !access_.stored.empty() && std::memcmp(value.data(), bytes, access_.bytes) == 0;
}

}  // namespace salicon::gpusim
