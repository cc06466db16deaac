#include "tools/gpusim/execute/schedule.h"

#include <algorithm>

#include "tools/gpusim/execute/interpreter.h"
#include "tools/gpusim/hazards/shared_checks.h"

namespace salicon::gpusim {
namespace {

/// How often every wait may time out, with nothing coming of it, before that is a deadlock.
constexpr uint32_t kMostTimeouts = 1000;

/// The instruction of that kind at which all of the warp's live lanes wait, or null.
const Instruction* awaited(const Warp& warp, Instruction::Kind kind) {
  const auto waits = [&](const Path& path) {
    return path.atBarrier && warp.instructionAt(path).kind == kind;
  };
  return warp.alive != 0 && std::ranges::all_of(warp.paths, waits)
             ? &warp.instructionAt(warp.paths.front())
             : nullptr;
}

/// Runs the instruction at which all the threads of a warpgroup wait, if there is one.
bool meetWarpgroup(std::span<Warp> warps) {
  const Instruction* instruction = awaited(warps[0], Instruction::Warpgroup);
  const auto isThere = [&](const Warp& warp) {
    return warp.alive == kAllLanes && warp.paths.size() == 1 &&
           awaited(warp, Instruction::Warpgroup) == instruction;
  };
  if (!instruction || warps.size() != kWarpgroupWarps || !std::ranges::all_of(warps, isThere)) {
    return false;
  }
  instruction->handler(warps[0], *instruction);
  std::ranges::for_each(warps, leaveBarrier);
  return true;
}

/// CUDA defines a barrier for the whole block only if every thread reaches that very one.
void checkAllMeet(const Block& block) {
  const uint32_t place = std::ranges::find_if(block.warps, &Warp::alive)->paths.front().next;
  for (const Warp& warp : block.warps) {
    LaneMask absent = block.launch.lanesOf(warp.index);
    for (const Path& path : warp.paths) absent &= path.next == place ? ~path.lanes : kAllLanes;
    if (absent == 0) continue;
    const int lane = std::countr_zero(absent);
    return warp.reportHazard(
        CUDA_ERROR_LAUNCH_FAILED, block.launch.kernel.code[place], lane,
        fmt::format("a barrier in divergent code: this thread {}",
                    (warp.alive >> lane & 1) != 0 ? "waits at another one" : "never reaches it"));
  }
}

/// `waiting` has a bit for each warp that waits at the barrier.
void openBarrier(Block& block, Barrier& barrier, uint32_t waiting) {
  if (block.launch.findsHazards && barrier.expectedWarps == 0) checkAllMeet(block);
  if (barrier.expectedWarps == 0 || std::popcount(waiting) == std::ssize(block.warps)) {
    block.ordering.passBarrier();
    block.sharedChecks->passBarrier();
  } else {
    forEachLane(waiting, [&](uint32_t warp) { block.ordering.release(warp, barrier.released); });
    forEachLane(waiting, [&](uint32_t warp) { block.ordering.acquire(warp, barrier.released); });
  }
  forEachLane(waiting, [&](uint32_t index) {
    block.warps[index].barrierVotes = barrier.votes;
    leaveBarrier(block.warps[index]);
  });
  barrier = {};
}

/// Opens each barrier that enough warps have reached. Says whether there was any.
bool openBarriers(Block& block) {
  std::array<uint32_t, Block::kBarriers> waiting{};
  uint32_t live = 0;
  for (const Warp& warp : block.warps) {
    live += warp.alive != 0 ? 1 : 0;
    if (awaited(warp, Instruction::Barrier)) waiting[warp.barrier] |= 1U << warp.index;
  }
  bool opened = false;
  for (uint32_t number = 0; number < Block::kBarriers; ++number) {
    Barrier& barrier = block.barriers[number];
    const uint32_t reached = barrier.arrivedWarps + std::popcount(waiting[number]);
    if (reached == 0 || reached < (barrier.expectedWarps != 0 ? barrier.expectedWarps : live)) {
      continue;
    }
    openBarrier(block, barrier, waiting[number]);
    opened = true;
  }
  return opened;
}

void forEachWarp(const Cluster& cluster, auto function) {
  for (Block* block : cluster.blocks) {
    for (Warp& warp : block->warps) function(warp);
  }
}

bool openClusterBarrier(Cluster& cluster) {
  LaneMask arrived = 0;
  LaneMask missing = 0;
  forEachWarp(cluster, [&](const Warp& warp) {
    arrived |= warp.arrivedAtCluster;
    missing |= warp.alive & ~warp.arrivedAtCluster;
  });
  if (arrived == 0 || missing != 0) return false;
  forEachWarp(cluster,
              [](Warp& warp) { warp.passedCluster = std::exchange(warp.arrivedAtCluster, 0); });
  cluster.completed = cluster.gathering;
  return true;
}

/// Gives every warp a turn. Says whether anything happened.
bool runRound(Cluster& cluster) {
  bool hasRun = false;
  for (Block* block : cluster.blocks) {
    for (size_t first = 0; first < block->warps.size(); first += kWarpgroupWarps) {
      const std::span warps = block->warps.subspan(
          first, std::min<size_t>(kWarpgroupWarps, block->warps.size() - first));
      do {
        for (Warp& warp : warps) hasRun |= runWarp(warp);
      } while (meetWarpgroup(warps) && (hasRun = true));
    }
    hasRun |= openBarriers(*block);
  }
  return hasRun || openClusterBarrier(cluster);
}

std::string describeWait(const Warp& warp, const Path& path) {
  const Instruction& instruction = warp.instructionAt(path);
  if (instruction.kind == Instruction::Wait) {
    return instruction.awaited->describe(warp, instruction, path.lanes);
  }
  if (instruction.kind == Instruction::Warpgroup) return "the rest of the warpgroup, at a wgmma";
  if (instruction.kind != Instruction::Barrier) return "the rest of the warp";
  return fmt::format("barrier {}, which other threads never reach", warp.barrier);
}

[[noreturn]] void reportDeadlock(const Cluster& cluster) {
  struct Waiters {
    const Warp* first;
    uint32_t last;
    std::string wait;
  };
  std::vector<Waiters> list;
  forEachWarp(cluster, [&](const Warp& warp) {
    for (const Path& path : warp.paths) {
      std::string wait = fmt::format("PTX line {}, for {}", warp.instructionAt(path).line,
                                     describeWait(warp, path));
      if (!list.empty() && list.back().first->block == warp.block &&
          list.back().last + 1 == warp.index && list.back().wait == wait) {
        ++list.back().last;
      } else {
        list.push_back({&warp, warp.index, std::move(wait)});
      }
    }
  });
  std::string text = "deadlock: every thread that is left waits";
  for (const auto& [first, last, wait] : list) {
    text +=
        fmt::format("\n  {}, {}: at {}", first->block->launch.describeBlock(first->block->number),
                    last == first->index ? fmt::format("warp {}", last)
                                         : fmt::format("warps {} to {}", first->index, last),
                    wait);
  }
  const Warp& stuck = *list.front().first;
  const Path& path = stuck.paths.front();
  stuck.fault(CUDA_ERROR_LAUNCH_FAILED, stuck.instructionAt(path), std::countr_zero(path.lanes),
              text);
}

}  // namespace

// A `try_wait` waits like a barrier, and fails only when nothing else can run. So a loop that spins
// on it costs nothing, and a thread that only meant to peek still goes on.
void runCluster(Cluster& cluster) {
  for (uint32_t timeouts = 0;; ++timeouts) {
    while (runRound(cluster)) timeouts = 0;
    bool isLive = false;
    const uint64_t signals = cluster.signals;
    forEachWarp(cluster, [&](Warp& warp) {
      isLive |= warp.alive != 0;
      if (warp.alive != 0 && cluster.signals == signals) timeOut(warp);
    });
    if (!isLive) return;
    if (cluster.signals != signals) timeouts = 0;
    if (timeouts == kMostTimeouts) reportDeadlock(cluster);
  }
}

}  // namespace salicon::gpusim
