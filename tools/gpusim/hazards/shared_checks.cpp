#include "tools/gpusim/hazards/shared_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "tools/gpusim/hazards/races.h"
#include "tools/gpusim/state/vectorise.h"

namespace salicon::gpusim {
namespace {

constexpr size_t kMostDeferred = 4096;
constexpr uint32_t kMaskBytes = SharedChecks::kMaskBytes;
constexpr uint16_t kWholeMask = 0xFFFF;

void findOffsets(const HostPointers* pointers, const std::byte* start, Row* offsets) {
  SALICON_LANE_LOOP
  for (uint32_t lane = 0; lane < kLanes; ++lane) (*offsets)[lane] = (*pointers)[lane] - start;
}

/// Calls `function` with the position of each lane's mask, and its bits there.
void forEachMask(const Row& offsets, LaneMask lanes, uint32_t bytes, auto function) {
  if (bytes >= kMaskBytes) {
    return forEachLaneUnrolled(
        lanes, [&](uint32_t lane) { function(offsets[lane] / kMaskBytes, kWholeMask); });
  }
  const uint32_t bits = (1U << bytes) - 1;
  forEachLaneUnrolled(lanes, [&](uint32_t lane) {
    function(offsets[lane] / kMaskBytes, bits << offsets[lane] % kMaskBytes);
  });
}

/// Blocks take turns in the same memory, and each starts as if after a barrier. So here they all
/// count as one block, and nothing needs clearing between them.
Viewpoint viewpointOf(const Warp& warp) {
  Viewpoint view = warp.block->ordering.viewpoint(warp.index);
  view.block = 0;
  return view;
}

bool isInFlight(const Block& block, const std::byte* bytes, uint32_t count) {
  bool found = false;
  for (const Warp& warp : block.warps) {
    for (const PendingCopy& copy : warp.copies) {
      forEachLane(copy.lanes, [&](uint32_t lane) {
        const std::byte* start = copy.destination[lane];
        found |= start < bytes + count && bytes < start + copy.bytes;
      });
    }
  }
  return found;
}

}  // namespace

SharedChecks::SharedChecks(uint32_t bytes)
    : unwritten_(bytes / kMaskBytes + 1),
      readSinceBarrier_(unwritten_),
      writtenSinceBarrier_(unwritten_),
      pages_(bytes / HistoryPage::kBytes + 1) {}

void SharedChecks::startBlock() {
  std::ranges::fill(unwritten_, kWholeMask);
  passBarrier();
}

void SharedChecks::passBarrier() {
  std::memset(readSinceBarrier_.data(), 0, readSinceBarrier_.size() * sizeof(uint16_t));
  std::memset(writtenSinceBarrier_.data(), 0, writtenSinceBarrier_.size() * sizeof(uint16_t));
  deferred_.clear();
}

const SharedChecks::Deferred& SharedChecks::defer(const Warp& warp, LaneMask lanes,
                                                  const HostPointers& pointers, uint32_t bytes,
                                                  bool writes, Scope scope) {
  if (deferred_.size() == kMostDeferred) recordDeferred();
  static const auto kFindOffsets = vectorised<findOffsets>();
  Deferred& access = deferred_.emplace_back(viewpointOf(warp), lanes, bytes, writes, scope);
  kFindOffsets(&pointers, warp.block->shared, &access.offsets);
  return access;
}

[[gnu::flatten]] bool SharedChecks::markRead(const Deferred& read) {
  uint16_t clashes = 0;
  forEachMask(read.offsets, read.lanes, read.bytes, [&](uint32_t index, uint16_t bits) {
    clashes |= (unwritten_[index] | writtenSinceBarrier_[index]) & bits;
    readSinceBarrier_[index] |= bits;
  });
  return clashes != 0;
}

[[gnu::flatten]] bool SharedChecks::markWrite(const Deferred& write, bool lands) {
  uint16_t clashes = 0;
  const uint16_t stillUnwritten = lands ? 0 : kWholeMask;
  forEachMask(write.offsets, write.lanes, write.bytes, [&](uint32_t index, uint16_t bits) {
    clashes |= (readSinceBarrier_[index] | writtenSinceBarrier_[index]) & bits;
    writtenSinceBarrier_[index] |= bits;
    unwritten_[index] = (unwritten_[index] & ~bits) | (stillUnwritten & bits);
  });
  return clashes != 0;
}

void SharedChecks::checkWritten(Warp& warp, const Access& access, const Deferred& read) const {
  forEachLane(read.lanes, [&](uint32_t lane) {
    const uint32_t offset = read.offsets[lane];
    const uint32_t unwritten = unwritten_[offset / kMaskBytes] >> offset % kMaskBytes;
    if (warp.block->hazard || unwritten == 0 ||
        std::countr_zero(unwritten) >= int64_t{read.bytes}) {
      return;
    }
    const bool lacksWait = isInFlight(*warp.block, warp.block->shared + offset, read.bytes);
    warp.reportHazard(
        CUDA_ERROR_LAUNCH_FAILED, access.instruction, lane,
        fmt::format("{}: {}", lacksWait ? "a cp.async has not been waited for" : "unwritten memory",
                    describe(warp, access, Space::Shared, lane)));
  });
}

void SharedChecks::recordDeferred() {
  for (const Deferred& access : deferred_) {
    forEachLane(access.lanes, [&](uint32_t lane) {
      for (History& history : historiesOf(access.offsets[lane], access.bytes)) {
        if (access.writes) {
          history = {access.view.stamp(lane, access.scope)};
        } else {
          history.addRead(access.view, lane, access.scope);
        }
      }
    });
  }
  deferred_.clear();
}

void SharedChecks::check(Warp& warp, const Access& access, LaneMask lanes,
                         const HostPointers& pointers) {
  const bool writes = access.direction != Access::Read;
  const Deferred& latest =
      defer(warp, lanes, pointers, access.bytes, writes, access.instruction.scope);
  bool clashes = access.direction != Access::Write && markRead(latest);
  if (clashes) checkWritten(warp, access, latest);
  if (writes) clashes |= markWrite(latest, !access.landsLater);
  if (!clashes) return;

  const RaceCheck races(warp, access, Space::Shared, latest.view);
  deferred_.pop_back();
  recordDeferred();
  forEachLane(lanes, [&](uint32_t lane) {
    races.check(lane, pointers[lane],
                historiesOf(pointers[lane] - warp.block->shared, access.bytes));
  });
}

void SharedChecks::forget(uint32_t offset, uint32_t bytes) {
  recordDeferred();
  std::ranges::fill(historiesOf(offset, bytes), History());
}

void SharedChecks::land(const Warp& warp, const PendingCopy& copy, LaneMask lanes) {
  markWrite(defer(warp, lanes, copy.destination, copy.bytes, true, Scope::None), true);
}

}  // namespace salicon::gpusim
