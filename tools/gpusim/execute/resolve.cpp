#include "tools/gpusim/execute/resolve.h"

#include <algorithm>

#include "tools/gpusim/hazards/async_checks.h"
#include "tools/gpusim/hazards/global_checks.h"
#include "tools/gpusim/hazards/shared_checks.h"
#include "tools/gpusim/state/vectorise.h"

namespace salicon::gpusim {
namespace {

constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

[[noreturn, gnu::noinline]] void reportFault(const Warp& warp, const Access& access, uint32_t lane,
                                             const Region& region, bool inBounds) {
  warp.fault(
      inBounds ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS, access.instruction,
      lane,
      (inBounds ? "misaligned " : "out-of-bounds ") + describe(warp, access, region.space, lane));
}

/// A set with room for one value from each lane. It is quickest when they come in rising order.
class DistinctValues {
 public:
  /// Says whether the value was new.
  bool insert(uintptr_t value) {
    for (uint32_t index = value > greatest_ ? 0 : size_; index-- > 0;) {
      if (values_[index] == value) return false;
    }
    greatest_ = std::max(greatest_, value);
    values_[size_++] = value;
    return true;
  }

 private:
  std::array<uintptr_t, kLanes> values_;
  uintptr_t greatest_ = 0;
  uint32_t size_ = 0;
};

uintptr_t sectorOf(const std::byte* byte) {
  return reinterpret_cast<uintptr_t>(byte) / kSectorBytes;
}

void countSector(Block& block, Access::Direction direction, bool bypassesL1, uintptr_t sector) {
  block.counters.globalBytesMoved += kSectorBytes;
  if (direction != Access::Write) block.cluster.read.insert(sector);
  if (direction != Access::Read) {
    block.cluster.written.insert(sector);
    block.profile.cacheBytesWritten += kSectorBytes;
  } else if (bypassesL1) {
    block.profile.cacheBytesRead += kSectorBytes;
  }
}

[[gnu::noinline]] void countSectors(Block& block, const Access& access, LaneMask lanes,
                                    const HostPointers& pointers) {
  DistinctValues sectors;
  forEachLane(lanes, [&](uint32_t lane) {
    const uintptr_t sector = sectorOf(pointers[lane]);
    if (!sectors.insert(sector)) return;
    countSector(block, access.direction, access.instruction.bypassesL1, sector);
  });
}

/// How many different words these lanes want from their busiest bank. Accesses are aligned, so two
/// of them clash in their first banks or not at all.
uint32_t wavefrontsOfPhase(LaneMask lanes, const HostPointers& pointers) {
  const auto wordOf = [&](uint32_t lane) {
    return reinterpret_cast<uintptr_t>(pointers[lane]) / kBankBytes;
  };
  std::array<uintptr_t, kBanks> served;
  uintptr_t clashes = 0;
  forEachLane(lanes, [&](uint32_t lane) { served[wordOf(lane) % kBanks] = wordOf(lane); });
  forEachLane(lanes,
              [&](uint32_t lane) { clashes |= served[wordOf(lane) % kBanks] ^ wordOf(lane); });
  if (clashes == 0) return 1;

  DistinctValues words;
  std::array<uint8_t, kBanks> demand{};
  forEachLane(lanes, [&](uint32_t lane) {
    if (words.insert(wordOf(lane))) ++demand[wordOf(lane) % kBanks];
  });
  return std::ranges::max(demand);
}

/// Lanes are served in phases that ask for 128 bytes.
[[gnu::noinline]] void countWavefronts(Counters& counters, LaneMask lanes, uint32_t bytes,
                                       const HostPointers& pointers) {
  const uint32_t lanesInPhase = kBanks * kBankBytes / std::max(bytes, kBankBytes);
  for (uint32_t first = 0; first < kLanes; first += lanesInPhase) {
    const LaneMask phase = lanes & (kAllLanes >> (kLanes - lanesInPhase) << first);
    if (phase == 0) continue;
    counters.sharedWavefronts += wavefrontsOfPhase(phase, pointers);
    ++counters.sharedWavefrontsIdeal;
  }
}

/// Sees every valid access, one region at a time.
[[gnu::noinline]] void findHazards(Warp& warp, const Access& access, const Region& region,
                                   LaneMask lanes, const HostPointers& pointers) {
  Block& block = *warp.block;
  if (region.space == Space::Shared) {
    if (block.asyncChecks) block.asyncChecks->check(warp, access, lanes, pointers);
    block.sharedChecks->check(warp, access, lanes, pointers);
  } else if (region.space == Space::Global) {
    block.globalChecks->check(warp, access, lanes, pointers, *region.allocation);
  }
  const Scope scope = access.instruction.scope;
  if (scope == Scope::None) return;
  forEachLane(lanes, [&](uint32_t lane) {
    if (access.direction != Access::Write)
      block.ordering.atomicRead(warp.index, scope, pointers[lane]);
    if (access.direction != Access::Read)
      block.ordering.atomicWrite(warp.index, scope, pointers[lane]);
  });
}

/// Sees every valid access, one state space at a time.
void count(Warp& warp, const Access& access, Space space, LaneMask lanes,
           const HostPointers& pointers) {
  Counters& counters = warp.block->counters;
  if (space == Space::Global) counters.globalBytesRequested += access.bytes * std::popcount(lanes);
  if (!warp.block->launch.countsTransactions) return;
  if (space == Space::Global) {
    countSectors(*warp.block, access, lanes, pointers);
    warp.isLoading |= access.direction == Access::Read && access.instruction.outputCount != 0;
  }
  if (space == Space::Shared) countWavefronts(counters, lanes, access.bytes, pointers);
}

/// The general case: lanes in different regions, or one that faults.
[[gnu::noinline]] void resolveEachLane(Warp& warp, const Access& access, HostPointers& pointers) {
  static std::array<std::byte, kSectorBytes> unused;
  pointers.fill(unused.data());
  std::array<LaneMask, static_cast<size_t>(Space::Parameter) + 1> lanesOfSpace{};
  forEachLane(access.lanes, [&](uint32_t lane) {
    const uint64_t address = addressOf(access, lane);
    const Region region = regionAt(warp, access.space, address);
    const uint64_t offset = address - region.start;
    const bool inBounds = access.bytes <= region.bytes && offset <= region.bytes - access.bytes;
    if (!inBounds || address % access.alignment != 0) {
      reportFault(warp, access, lane, region, inBounds);
    }
    pointers[lane] = region.host + lane * region.laneStride() + offset;
    lanesOfSpace[static_cast<size_t>(region.space)] |= LaneMask{1} << lane;
    if (warp.block->launch.findsHazards) {
      findHazards(warp, access, region, LaneMask{1} << lane, pointers);
    }
  });
  for (size_t space = 0; space < lanesOfSpace.size(); ++space) {
    if (lanesOfSpace[space] == 0) continue;
    count(warp, access, static_cast<Space>(space), lanesOfSpace[space], pointers);
  }
}

/// The common case, in 32-bit vector arithmetic: every lane is valid, and within the first 4 GiB
/// of one region. Says whether that was so.
bool resolveTogether(const Access& access, const Region& region, HostPointers& pointers) {
  if (region.bytes < access.bytes) return false;
  const auto last = static_cast<uint32_t>(std::min<uint64_t>(region.bytes - access.bytes, ~0U));
  const uint64_t shift = access.offset - region.start;
  const auto shiftLow = static_cast<uint32_t>(shift);
  const auto shiftHigh = static_cast<uint32_t>(shift >> 32);
  const uint32_t highBits = hasShortAddresses(access.space) ? 0 : ~0U;
  const uint32_t lowBits = access.alignment - 1;
  const LaneMask lanes = access.lanes;
  const Row& low = access.low;
  const Row& high = access.high;
  std::byte* const host = region.host;
  uint32_t wrong = 0;
  SALICON_LANE_LOOP
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint32_t sum = low[lane] + shiftLow;
    const uint32_t excess = high[lane] + shiftHigh + (sum < shiftLow ? 1 : 0);
    const uint32_t offset = sum & spread(lanes, lane);
    wrong |= (excess & highBits & spread(lanes, lane)) | (offset & lowBits) |
             (std::max(offset, last) ^ last);
    pointers[lane] = host + offset;
  }
  if (const uint64_t stride = region.laneStride(); stride != 0) {
    for (uint32_t lane = 0; lane < kLanes; ++lane) pointers[lane] += lane * stride;
  }
  return wrong == 0;
}

void resolveLanes(Warp& warp, const Access& access, HostPointers& pointers) {
  const uint64_t first = addressOf(access, std::countr_zero(access.lanes));
  const Region region = regionAt(warp, access.space, first);
  if (resolveTogether(access, region, pointers)) {
    count(warp, access, region.space, access.lanes, pointers);
    if (warp.block->launch.findsHazards) findHazards(warp, access, region, access.lanes, pointers);
  } else {
    resolveEachLane(warp, access, pointers);
  }
}

}  // namespace

void resolve(Warp& warp, const Access& access, HostPointers& pointers) {
  static const auto kResolveLanes = vectorised<resolveLanes>();
  kResolveLanes(warp, access, pointers);
}

std::byte* resolveSpan(Warp& warp, const Instruction& instruction, uint32_t lane,
                       Access::Direction direction, uint64_t address, uint32_t bytes) {
  static constexpr Row kZeros{};
  const LaneMask lanes = LaneMask{1} << lane;
  Access access{instruction, direction, Space::Generic,
                lanes,       bytes,     1,
                kZeros,      kZeros,    static_cast<int64_t>(address)};
  const Region region = regionAt(warp, Space::Generic, address);
  const uint64_t offset = address - region.start;
  if (bytes > region.bytes || offset > region.bytes - bytes ||
      (region.space != Space::Global && region.space != Space::Parameter)) {
    reportFault(warp, access, lane, region, false);
  }
  std::byte* const host = region.host + offset;
  if (region.space != Space::Global) return host;

  Block& block = *warp.block;
  block.counters.globalBytesRequested += bytes;
  if (block.launch.countsTransactions) {
    for (uintptr_t sector = sectorOf(host); sector <= sectorOf(host + bytes - 1); ++sector) {
      countSector(block, direction, /*bypassesL1=*/true, sector);
    }
  }
  // A check takes less than a page of history at a time.
  constexpr uint32_t kPieceBytes = HistoryPage::kBytes / 2;
  HostPointers pointers;
  for (uint32_t done = 0; block.launch.findsHazards && done < bytes; done += access.bytes) {
    access.offset = static_cast<int64_t>(address + done);
    access.bytes = std::min<uint32_t>(bytes - done, kPieceBytes - (address + done) % kPieceBytes);
    pointers[lane] = host + done;
    block.globalChecks->check(warp, access, lanes, pointers, *region.allocation);
  }
  return host;
}

}  // namespace salicon::gpusim
