// The interpreter. Diverged lanes form paths; the path at the lowest rank runs until it draws
// level with another, and paths that meet merge. So lanes reconverge where their branches join.
#include "tools/gpusim/execute/interpreter.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "tools/gpusim/error.h"
#include "tools/gpusim/state/vectorise.h"

namespace salicon::gpusim {
namespace {

constexpr uint32_t kNoRank = std::numeric_limits<uint32_t>::max();

const Instruction* codeOf(const Warp& warp) { return warp.block->launch.kernel.code.data(); }

/// Sets a path aside, merged with any other that stands where it does.
void park(Warp& warp, const Path& path) {
  if (codeOf(warp)[path.next].kind == Instruction::Exit) {
    warp.alive &= ~path.lanes;
    return;
  }
  for (Path& other : warp.paths) {
    if (other.next == path.next && other.atBarrier == path.atBarrier) {
      other.lanes |= path.lanes;
      other.awaited |= path.awaited;
      return;
    }
  }
  warp.paths.push_back(path);
}

LaneMask missingLanes(const Warp& warp, const Path& path) {
  return path.awaited & warp.alive & ~path.lanes;
}

bool isBlocked(const Warp& warp, const Path& path) {
  const Instruction& instruction = warp.instructionAt(path);
  return instruction.kind == Instruction::Wait &&
         !instruction.awaited->holds(warp, instruction, path.lanes);
}

/// The path that should run next, or null if all of them wait for other lanes or at barriers. One
/// that is blocked keeps its turn unless the others may overtake it.
Path* firstInTurn(Warp& warp, bool overtakes) {
  const Instruction* code = codeOf(warp);
  Path* first = nullptr;
  for (Path& path : warp.paths) {
    if (path.atBarrier || missingLanes(warp, path) != 0) continue;
    if (overtakes && isBlocked(warp, path)) continue;
    if (!first || code[path.next].rank < code[first->next].rank) first = &path;
  }
  return first;
}

/// Runs an instruction for the active lanes and keeps the others' registers as they were.
void runMasked(Warp& warp, const Instruction& instruction) {
  std::array<Row, Instruction::kMaxRows> saved;
  const LaneMask active = warp.active;
  for (size_t slot = 0; slot < instruction.outputCount; ++slot) {
    const Row& row = warp.output(instruction, slot);
    SALICON_LANE_LOOP
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      saved[slot][lane] = row[lane] & ~spread(active, lane);
    }
  }
  instruction.handler(warp, instruction);
  for (size_t slot = 0; slot < instruction.outputCount; ++slot) {
    Row& row = warp.output(instruction, slot);
    SALICON_LANE_LOOP
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      row[lane] = (row[lane] & spread(active, lane)) | saved[slot][lane];
    }
  }
}

/// Runs instructions up to the first that needs the scheduler, and returns that one.
const Instruction* runStraight(Warp& warp, const Instruction* next, uint32_t yieldRank) {
  uint64_t flops = 0;
  uint64_t specialFunctions = 0;
  uint64_t wideFlops = 0;
  uint64_t issues = 0;
  uint64_t operations = 0;
  const auto count = [&](const Instruction& instruction) {
    flops += instruction.flops;
    specialFunctions += instruction.specialFunctions;
    wideFlops += instruction.wideFlops;
    issues += instruction.issues;
    operations += instruction.operations;
  };
  if (warp.active == warp.alive) {
    for (; next->kind <= Instruction::WarpBarrier; ++next) {
      count(*next);
      next->handler(warp, *next);
    }
  } else {
    for (; next->kind == Instruction::Plain && next->rank < yieldRank; ++next) {
      count(*next);
      runMasked(warp, *next);
    }
  }
  warp.block->counters.scalarFlops += flops * std::popcount(warp.active);
  warp.block->counters.specialFunctions += specialFunctions * std::popcount(warp.active);
  warp.block->profile.wideScalarFlops += wideFlops * std::popcount(warp.active);
  warp.block->counters.instructions += issues;
  warp.operations += operations;
  return next;
}

/// Runs a path until it exits, splits, has to wait or is no longer the first in rank.
void runPath(Warp& warp, Path path, bool overtakes) {
  const Instruction* code = codeOf(warp);
  const Path* rival = firstInTurn(warp, overtakes);
  const uint32_t yieldRank = rival ? code[rival->next].rank : kNoRank;
  warp.active = path.lanes;
  while (true) {
    const Instruction& instruction = *runStraight(warp, code + path.next, yieldRank);
    path = {static_cast<uint32_t>(&instruction - code), path.lanes};
    if (instruction.rank >= yieldRank || isBlocked(warp, path)) return park(warp, path);
    const auto target = static_cast<uint32_t>(instruction.immediate);
    if (instruction.kind >= Instruction::Barrier && instruction.kind != Instruction::Exit) {
      warp.countIssue(instruction);
    }
    const bool mayRepeat = instruction.hasTarget() && code[target].rank <= instruction.rank;
    if (mayRepeat || instruction.kind == Instruction::Barrier) warp.endRoundTrip();
    switch (instruction.kind) {
      case Instruction::Jump:
        path.next = target;
        break;
      case Instruction::Branch: {
        const LaneMask set = ballot(warp.rows[instruction.condition]);
        const LaneMask taken = path.lanes & (instruction.mode != 0 ? set : ~set);
        if (taken != 0 && taken != path.lanes) {
          park(warp, {target, taken});
          return park(warp, {path.next + 1, path.lanes & ~taken});
        }
        path.next = taken != 0 ? target : path.next + 1;
        break;
      }
      case Instruction::Barrier:
        instruction.handler(warp, instruction);
        [[fallthrough]];
      case Instruction::Warpgroup:
        path.atBarrier = true;
        return park(warp, path);
      case Instruction::Wait:
        runMasked(warp, instruction);
        ++path.next;
        break;
      case Instruction::Exit:
        return park(warp, path);
      default:
        forEachLane(path.lanes,
                    [&](uint32_t lane) { path.awaited |= warp.rows[instruction.condition][lane]; });
        if (missingLanes(warp, path) != 0) return park(warp, path);
        warp.countIssue(instruction);
        runMasked(warp, instruction);
        ++path.next;
    }
  }
}

/// Steps the paths that `select` picks past the instruction at which they wait.
template <typename Select>
void release(Warp& warp, Select select) {
  if (warp.paths.size() == 1 && select(warp.paths[0])) {
    const Path path = warp.paths[0];
    warp.paths.clear();
    return park(warp, {path.next + 1, path.lanes});
  }
  for (const Path& path : std::exchange(warp.paths, {})) {
    park(warp, select(path) ? Path{path.next + 1, path.lanes} : path);
  }
}

/// Releases lanes that wait for one another at different warp barriers. Says whether any did.
bool leaveWarpBarriers(Warp& warp) {
  const auto atWarpBarrier = [&](const Path& path) {
    return codeOf(warp)[path.next].kind == Instruction::WarpBarrier;
  };
  LaneMask arrived = 0;
  for (const Path& path : warp.paths) arrived |= atWarpBarrier(path) ? path.lanes : 0;
  const auto isComplete = [&](const Path& path) {
    return atWarpBarrier(path) && (missingLanes(warp, path) & ~arrived) == 0;
  };
  if (std::ranges::none_of(warp.paths, isComplete)) return false;
  warp.block->ordering.passWarpBarrier(warp.index);
  release(warp, isComplete);
  return true;
}

bool runPaths(Warp& warp, bool overtakes) {
  static const auto kRunPath = vectorised<runPath>();
  bool hasRun = false;
  do {
    while (Path* first = firstInTurn(warp, overtakes)) {
      if (isBlocked(warp, *first)) return hasRun;
      const Path path = std::exchange(*first, warp.paths.back());
      warp.paths.pop_back();
      kRunPath(warp, path, overtakes);
      hasRun = true;
    }
  } while (leaveWarpBarriers(warp));
  return hasRun;
}

}  // namespace

bool runWarp(Warp& warp) {
  const bool hasRun = runPaths(warp, false);
  const auto mayGoOn = [&](const Path& path) {
    return warp.instructionAt(path).kind == Instruction::Wait;
  };
  if (std::ranges::any_of(warp.paths, mayGoOn)) return hasRun;
  for (const Path& path : warp.paths) {
    if (path.atBarrier) continue;
    warp.fault(CUDA_ERROR_LAUNCH_FAILED, codeOf(warp)[path.next], std::countr_zero(path.lanes),
               fmt::format("deadlock: a warp-wide instruction waits for lanes {:#010x}, which wait "
                           "somewhere else",
                           missingLanes(warp, path)));
  }
  return hasRun;
}

void timeOut(Warp& warp) {
  if (runPaths(warp, true)) return;
  Block& block = *warp.block;
  const std::vector<Path> before = warp.paths;
  const uint64_t instructions = block.counters.instructions;
  const uint64_t operations = warp.operations;
  const uint64_t signals = block.cluster.signals;
  const auto timesOut = [&](const Path& path) {
    const Condition* awaited = warp.instructionAt(path).awaited;
    return awaited && awaited->timesOut;
  };
  for (const Path& path : before) {
    if (!timesOut(path)) continue;
    warp.active = path.lanes;
    warp.countIssue(warp.instructionAt(path));
    runMasked(warp, warp.instructionAt(path));
  }
  release(warp, timesOut);
  runPaths(warp, true);
  const bool onlySpun =
      block.cluster.signals == signals &&
      std::ranges::is_permutation(warp.paths, before, {}, &Path::next, &Path::next);
  if (!onlySpun) return;
  block.counters.instructions = instructions;
  warp.operations = operations;
}

void leaveBarrier(Warp& warp) {
  release(warp, [](const Path& path) { return path.atBarrier; });
}

}  // namespace salicon::gpusim
