#include <algorithm>
#include <limits>
#include <map>

#include "passes/passes.h"

namespace salicon {
namespace {

int64_t footprint(const Buffer& buffer) {
  return (buffer.bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

int64_t peakLiveBytes(const std::vector<Buffer*>& buffers) {
  std::map<int, int64_t> changeAtStep;
  for (const Buffer* buffer : buffers) {
    changeAtStep[buffer->firstStep] += footprint(*buffer);
    changeAtStep[buffer->lastStep + 1] -= footprint(*buffer);
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [step, change] : changeAtStep) peak = std::max(peak, live += change);
  return peak;
}

/// The start of the smallest gap that fits between the buffers alive with this one, else their end.
/// `placed` is in order of offset.
int64_t bestOffset(const Buffer& buffer, const std::vector<Buffer*>& placed) {
  int64_t end = 0;
  int64_t best = -1;
  int64_t bestGap = std::numeric_limits<int64_t>::max();
  for (const Buffer* other : placed) {
    if (other->lastStep < buffer.firstStep || buffer.lastStep < other->firstStep) continue;
    if (const int64_t gap = other->offset - end; gap >= footprint(buffer) && gap < bestGap) {
      best = end;
      bestGap = gap;
    }
    end = std::max(end, other->offset + footprint(*other));
  }
  return best >= 0 ? best : end;
}

}  // namespace

void placeBuffers(Plan& plan) {
  std::vector<Buffer*> arena;
  for (Buffer& buffer : plan.buffers) {
    if (buffer.region == Region::Arena) arena.push_back(&buffer);
    if (buffer.region == Region::Weights) {
      buffer.offset = plan.weightsBytes;  // In order of use, so that a run streams through them.
      plan.weightsBytes += footprint(buffer);
    }
  }
  for (const bool startsEmpty : {false, true}) {
    if (startsEmpty) plan.zeroedStateBytes = plan.stateBytes;
    for (Buffer& buffer : plan.buffers) {
      if (buffer.region != Region::State || buffer.startsEmpty != startsEmpty) continue;
      buffer.offset = plan.stateBytes;
      plan.stateBytes += footprint(buffer);
    }
  }
  plan.arenaLowerBoundBytes = peakLiveBytes(arena);

  // Largest first: the small buffers then fill the gaps that the large ones leave.
  std::ranges::stable_sort(arena, std::greater{}, &Buffer::bytes);
  std::vector<Buffer*> placed;
  for (Buffer* buffer : arena) {
    buffer->offset = bestOffset(*buffer, placed);
    placed.insert(std::ranges::upper_bound(placed, buffer->offset, {}, &Buffer::offset), buffer);
    plan.arenaBytes = std::max(plan.arenaBytes, buffer->offset + footprint(*buffer));
  }
}

}  // namespace salicon
