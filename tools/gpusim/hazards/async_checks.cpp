#include "tools/gpusim/hazards/async_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/gpusim/hazards/shared_checks.h"
#include "tools/gpusim/state/tensor_map.h"

namespace salicon::gpusim {
namespace {

constexpr uint16_t kWholeChunk = 0xFFFF;

uint16_t bytesInChunk(uint32_t offset, uint32_t bytes) {
  return bytes >= kChunkBytes ? kWholeChunk : ((1U << bytes) - 1) << offset % kChunkBytes;
}

/// A test of events that remembers the last to pass, for neighbouring chunks share their events.
template <typename Test>
auto remembering(Test test) {
  return [test, passed = Event()](Event event) mutable {
    if (event == passed || event.clock == 0) return true;
    if (!test(event)) return false;
    passed = event;
    return true;
  };
}

auto followedBy(std::span<const Warp> warps) {
  return remembering([warps](Event event) {
    return std::ranges::all_of(
        warps, [&](const Warp& warp) { return warp.block->ordering.follows(warp.index, event); });
  });
}

/// The same for reads in the block of `agents`. A warp's loads are also over once a `wgmma` that it
/// issued after them is, which lets one thread release a stage that its whole warpgroup has read.
auto readsFollowedBy(const Warp& warp, const Agents& agents) {
  return remembering([&](Event read) {
    const Ordering& ordering = warp.block->ordering;
    if (ordering.follows(warp.index, read)) return true;
    const uint32_t first = agents.indexOf(read.agent) / kWarpgroupWarps * kWarpgroupWarps;
    return agents.roleOf(read.agent) == Role::Warp &&
           ordering.follows(warp.index, {agents.of(Role::Multiplies, first), read.clock});
  });
}

auto proxiedFor(std::span<const Warp> warps) {
  return remembering([warps](Event event) {
    return std::ranges::all_of(warps, [&](const Warp& warp) {
      return warp.block->ordering.knownTo(warp.index).proxied.covers(event);
    });
  });
}

std::string describeAgent(const Block& block, uint32_t agent) {
  const Agents& agents = block.ordering.agents();
  const Block& home = *block.cluster.blocks[agents.rankOf(agent)];
  const std::string place = block.launch.describeBlock(home.number);
  const uint32_t index = agents.indexOf(agent);
  switch (agents.roleOf(agent)) {
    case Role::BulkStores:
      return fmt::format("a bulk store of {}, warp {}", place, index);
    case Role::Multiplies:
      return fmt::format("a wgmma of {}, warpgroup {}", place, index / kWarpgroupWarps);
    case Role::MBarrier:
      return fmt::format("a copy that completes on the mbarrier at offset {}",
                         home.mbarriers[index].offset);
    default:
      return fmt::format("{}, warp {}", place, index);
  }
}

}  // namespace

void AsyncChecks::Chunk::addRead(Event read) {
  Event* replaced = reads.data();
  for (Event& earlier : reads) {
    if (earlier.agent == read.agent) {
      replaced = &earlier;
      break;
    }
    if (earlier.clock < replaced->clock) replaced = &earlier;
  }
  *replaced = read;
}

void AsyncChecks::startBlock() {
  chunks_.assign(block_.launch.sharedBytes() / kChunkBytes + 1, {});
  visits_.clear();
}

std::string AsyncChecks::unordered(Event earlier, const char* direction) const {
  const Role role = block_.ordering.agents().roleOf(earlier.agent);
  const char* missing = role == Role::MBarrier     ? "wait for the mbarrier's phase"
                        : role == Role::Multiplies ? "wgmma.wait_group and barrier"
                        : role == Role::BulkStores ? "cp.async.bulk.wait_group and barrier"
                                                   : "barrier";
  return fmt::format("no {} orders it with a {} by {}", missing, direction,
                     describeAgent(block_, earlier.agent));
}

void AsyncChecks::check(const Warp& warp, const Access& access, LaneMask lanes,
                        const HostPointers& pointers) {
  auto follows = followedBy({&warp, 1});
  const Event now = block_.ordering.now(Role::Warp, warp.index);
  forEachLane(lanes, [&](uint32_t lane) {
    const auto race = [&](Event earlier, const char* direction) {
      if (block_.hazard) return;
      warp.reportHazard(
          CUDA_ERROR_LAUNCH_FAILED, access.instruction, lane,
          fmt::format("data race: {}\n  and {}", describe(warp, access, Space::Shared, lane),
                      unordered(earlier, direction)));
    };
    const uint32_t offset = pointers[lane] - block_.shared;
    Chunk& chunk = chunks_[offset / kChunkBytes];
    const bool followsCopy = follows(chunk.copy);
    if (!followsCopy && (chunk.copiedBytes & bytesInChunk(offset, access.bytes)) != 0) {
      race(chunk.copy, "write");
    }
    if (access.direction == Access::Read) return chunk.addRead(now);
    for (const Event read : chunk.reads) {
      if (!follows(read) && block_.ordering.agents().roleOf(read.agent) != Role::Warp) {
        race(read, "read");
      }
    }
    if (followsCopy) chunk.copiedBytes = 0;
    chunk.store = now;
  });
}

void AsyncChecks::land(const PendingCopy& copy, LaneMask lanes, Event event) {
  const bool isForMBarrier = block_.ordering.agents().roleOf(event.agent) == Role::MBarrier;
  forEachLane(lanes, [&](uint32_t lane) {
    const uint32_t offset = copy.destination[lane] - block_.shared;
    Chunk& chunk = chunks_[offset / kChunkBytes];
    chunk.store = event;
    if (!isForMBarrier) return;
    chunk.copy = event;
    chunk.copiedBytes |= bytesInChunk(offset, copy.bytes);
    block_.sharedChecks->overwrite(offset, copy.bytes);
  });
}

void AsyncChecks::report(const AsyncAccess& access, const char* hazard, const char* direction,
                         uint32_t offset, const std::string& cause) const {
  const Warp& warp = access.warps.front();
  if (warp.block->hazard) return;
  warp.reportHazard(
      CUDA_ERROR_LAUNCH_FAILED, access.instruction, access.lane,
      fmt::format("{}: {}'s {} at offset {} of the shared memory of {}\n  and {}", hazard,
                  access.warps.size() > 1 ? "a wgmma" : "a bulk copy", direction, offset,
                  block_.launch.describeBlock(block_.number), cause));
}

void AsyncChecks::read(const AsyncAccess& access) {
  if (block_.hazard) return;
  auto follows = followedBy(access.warps);
  auto isProxied = proxiedFor(access.warps);
  for (const uint32_t offset : access.offsets) {
    Chunk& chunk = chunks_[offset / kChunkBytes];
    if (!block_.sharedChecks->isWritten(offset)) {
      return report(access, "unwritten memory", "read", offset,
                    "no store, and no copy that has been waited for, has filled it");
    }
    if (!follows(chunk.copy)) {
      return report(access, "data race", "read", offset, unordered(chunk.copy, "write"));
    }
    if (!isProxied(chunk.store)) {
      if (!follows(chunk.store)) {
        return report(access, "data race", "read", offset, unordered(chunk.store, "write"));
      }
      return report(access, "a missing proxy fence", "read", offset,
                    "no fence.proxy.async stands between it and a write by " +
                        describeAgent(block_, chunk.store.agent));
    }
    chunk.addRead(access.event);
  }
}

void AsyncChecks::write(const AsyncAccess& access) {
  auto followsWrite = followedBy(access.warps);
  const Chunk written{.copy = access.event, .copiedBytes = kWholeChunk};
  const auto ofSlot = readsFollowedBy(access.warps.front(), block_.ordering.agents());
  std::array followsRead{ofSlot, ofSlot, ofSlot};
  for (const uint32_t offset : access.offsets) {
    Chunk& chunk = chunks_[offset / kChunkBytes];
    for (size_t slot = 0; slot < chunk.reads.size(); ++slot) {
      if (followsRead[slot](chunk.reads[slot])) continue;
      report(access, "data race", "write", offset, unordered(chunk.reads[slot], "read"));
    }
    for (const Event write : {chunk.copy, chunk.store}) {
      if (followsWrite(write)) continue;
      report(access, "data race", "write", offset, unordered(write, "write"));
    }
    chunk = written;
    block_.sharedChecks->overwrite(offset, kChunkBytes);
  }
}

void AsyncChecks::visit(const Warp& warp, const Instruction& instruction, uint32_t lane,
                        Event event) {
  visits_[event.agent] = {&warp, &instruction, lane, event};
}

void AsyncChecks::checkVisits() const {
  for (const auto& [agent, visit] : visits_) {
    const auto hasWaited = [&, event = visit.event](const Warp& warp) {
      return block_.ordering.follows(warp.index, event);
    };
    if (std::ranges::any_of(block_.warps, hasWaited)) continue;
    visit.warp->reportHazard(
        CUDA_ERROR_LAUNCH_FAILED, *visit.instruction, visit.lane,
        fmt::format(
            "a block that may have exited: this reaches into {}, which does not wait for it",
            block_.launch.describeBlock(block_.number)));
  }
}

}  // namespace salicon::gpusim
