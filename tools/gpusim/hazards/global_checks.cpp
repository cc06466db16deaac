#include "tools/gpusim/hazards/global_checks.h"

#include <fmt/format.h>

#include "tools/gpusim/hazards/races.h"

namespace salicon::gpusim {
namespace {

[[gnu::noinline]] void reportStray(Warp& warp, const Access& access, uint32_t lane, Range range) {
  if (warp.block->hazard) return;
  // The buffer that was meant is most likely the last that starts before the access.
  const std::vector<Buffer>& buffers = warp.block->launch.buffers.list;
  const auto meant = std::ranges::min_element(
      buffers, {}, [&](const Buffer& buffer) { return range.first - buffer.range.first; });
  std::string text =
      "outside the kernel's planned buffers: " + describe(warp, access, Space::Global, lane);
  if (meant != buffers.end()) {
    text += fmt::format("\n  and at offset {} of argument {}, which has {} bytes to {}",
                        static_cast<int64_t>(range.first - meant->range.first),
                        meant - buffers.begin(), meant->range.end - meant->range.first,
                        meant->use == kSaliconReads ? "read" : "write");
  }
  warp.reportHazard(CUDA_ERROR_ILLEGAL_ADDRESS, access.instruction, lane, text);
}

[[gnu::noinline]] void reportUnwritten(Warp& warp, const Access& access, uint32_t lane) {
  if (warp.block->hazard) return;
  warp.reportHazard(CUDA_ERROR_LAUNCH_FAILED, access.instruction, lane,
                    "unwritten memory: " + describe(warp, access, Space::Global, lane));
}

/// The kernel before may still be running until a `griddepcontrol.wait`. What no kernel has ever
/// written, such as a weight, is safe to read all the same.
void checkFollowsEarlierGrids(Warp& warp, const Access& access, uint32_t lane, Range range,
                              const Allocation& allocation) {
  const Block& block = *warp.block;
  if (block.hazard || block.ordering.knownTo(warp.index).followsEarlierGrids) return;
  if (access.direction == Access::Read && !allocation.writtenByKernels.overlaps(range)) return;
  warp.reportHazard(CUDA_ERROR_LAUNCH_FAILED, access.instruction, lane,
                    "before griddepcontrol.wait: " + describe(warp, access, Space::Global, lane));
}

}  // namespace

GlobalChecks::GlobalChecks(const Buffers& buffers, GlobalHistories& histories)
    : buffers_(buffers), histories_(histories), touched_(2 * buffers.list.size()) {
  for (size_t index = 1; index < touched_.size(); index += 2) touched_[index].writes = true;
}

/// The buffer that allows the access, or null.
const Buffer* GlobalChecks::touch(Range range, bool writes) {
  for (size_t index = 0; const Buffer& buffer : buffers_.list) {
    if (buffer.range.holds(range) && (!writes || buffer.use != kSaliconReads)) {
      touched_[2 * index + (writes ? 1 : 0)].range.include(range);
      return &buffer;
    }
    ++index;
  }
  return nullptr;
}

void GlobalChecks::check(Warp& warp, const Access& access, LaneMask lanes,
                         const HostPointers& pointers, const Allocation& allocation) {
  const bool writes = access.direction != Access::Read;
  const auto rangeOf = [&](uint32_t lane) {
    const uint64_t address = allocation.address + (pointers[lane] - allocation.storage.get());
    return Range{address, address + access.bytes};
  };
  const uint32_t bytes = access.bytes;
  const std::byte* const start = allocation.storage.get();
  uint64_t lowest = ~uint64_t{0};
  uint64_t highest = 0;
  LaneMask unwritten = 0;
  forEachLane(lanes, [&](uint32_t lane) {
    const uint64_t offset = pointers[lane] - start;
    lowest = std::min(lowest, offset);
    highest = std::max(highest, offset);
    unwritten |= (allocation.written.all(offset, bytes) ? 0U : 1U) << lane;
  });
  if (unwritten != 0 && access.direction != Access::Write) {
    reportUnwritten(warp, access, std::countr_zero(unwritten));
  }

  const Range hull{allocation.address + lowest, allocation.address + highest + bytes};
  if (warp.block->launch.kernel.waitsForEarlierGrids) {
    checkFollowsEarlierGrids(warp, access, std::countr_zero(lanes), hull, allocation);
  }
  const Buffer* buffer = touch(hull, writes);
  if (!buffer && allocation.kind != Allocation::ModuleVariable) {
    forEachLane(lanes, [&](uint32_t lane) {
      if (touch(rangeOf(lane), writes) || !buffers_.arePlanned) return;
      reportStray(warp, access, lane, rangeOf(lane));
    });
  }
  if (buffer && !buffer->mayChange) return;
  record(warp, access, lanes, pointers, allocation, !buffer || buffer->use != kSaliconSignals);
}

void GlobalChecks::record(Warp& warp, const Access& access, LaneMask lanes,
                          const HostPointers& pointers, const Allocation& allocation,
                          bool mayRace) {
  const RaceCheck races(warp, access, Space::Global, warp.block->ordering.viewpoint(warp.index));
  const auto offsetOf = [&](LaneMask rest) -> uint64_t {
    return pointers[std::countr_zero(rest)] - allocation.storage.get();
  };
  const auto pageOf = [&](LaneMask rest) {
    return (allocation.address + offsetOf(rest)) / HistoryPage::kBytes;
  };
  while (lanes != 0) {
    const uint64_t number = pageOf(lanes);
    GlobalHistories::Shard& shard = histories_.shards[number % histories_.shards.size()];
    const std::lock_guard lock(shard.mutex);
    const bool isChecked = mayRace && (histories_.entries < GlobalHistories::kMostEntries ||
                                       shard.pages.contains(number));
    HistoryPage* page = isChecked ? &shard.pages[number] : nullptr;
    const size_t entries = page ? page->size() : 0;
    for (; lanes != 0 && pageOf(lanes) == number; lanes &= lanes - 1) {
      const uint32_t lane = std::countr_zero(lanes);
      const uint64_t offset = offsetOf(lanes);
      if (access.direction != Access::Read) allocation.written.set(offset, access.bytes, true);
      if (page)
        races.check(lane, pointers[lane], page->of(allocation.address + offset, access.bytes));
    }
    if (page && page->size() != entries) histories_.entries += page->size() - entries;
  }
}

}  // namespace salicon::gpusim
