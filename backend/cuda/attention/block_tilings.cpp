// The tilings of the `attention` template that fit a GPU, and the fastest few by the cost model.
#include "backend/cuda/attention/block_tilings.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "backend/cuda/attention/block_layout.h"
#include "backend/cuda/attention/cost.h"
#include "backend/cuda/tile/tile_cost.h"
#include "ir/graph/viewed.h"

namespace salicon::cuda {
namespace {

constexpr int kMostThreads = 256;
/// A thread's registers for tiles and their operands. Addresses and masks take the rest.
constexpr int64_t kMostTileRegisters = 176;

struct Estimate {
  AttentionTiling tiling;
  double seconds = 0;
};

class TilingSearch {
 public:
  TilingSearch(const AttentionShape& shape, const CudaTarget& target, const RunSize& size = {})
      : shape_(shape),
        gpu_(typicalGpu(target)),
        sharedLimit_(sharedBytesLimit(target)),
        cost_(shape, size, target),
        isCopied_(shape.isLikelyCopied()),
        maySplit_(size.isLargest()),
        rows_(size(shape.rows())),
        keys_(size(shape.keys())) {
    const Attention& op = shape.op();
    const bool mayRound = isNarrowFloat(op.operandType) || op.allowsTF32;
    if (mayRound && hasTensorCoresFor(op.operandType, target)) addFragmentTilings();
    // With a head too wide for any of those in shared memory, too.
    if (whole_.empty()) addScalarTilings();
    for (auto* estimates : {&whole_, &split_})
      std::ranges::stable_sort(*estimates, {}, &Estimate::seconds);
  }

  /// The fastest first.
  const std::vector<Estimate>& whole() const { return whole_; }
  /// Null unless splitting the keys among blocks is faster than all of those.
  const Estimate* split() const {
    return !split_.empty() && split_[0].seconds < whole_[0].seconds ? split_.data() : nullptr;
  }

 private:
  void addFragmentTilings() {
    for (const int64_t warpRows : {16, 32}) {
      for (const int64_t warpKeys : {16, 32, 64}) {
        for (const int64_t rowWarps : {1, 2, 4, 8}) {
          for (const int keyGroups : {1, 2, 4}) {
            if (keyGroups > 1 && keyGroups * rowWarps > 4) continue;
            add({{{warpRows * rowWarps, warpKeys * keyGroups}, {warpRows, warpKeys}}, keyGroups});
          }
        }
      }
    }
  }

  /// A team with fewer than four keys each is a whole warp, or its stores would share banks. Only
  /// the widest heads have no room for that.
  void addScalarTilings() {
    for (const int64_t rows : {1, 2, 4, 8}) {
      for (const auto& [team, keys] :
           {std::pair{8, 4}, {8, 8}, {16, 4}, {16, 1}, {32, 1}, {32, 2}}) {
        if (team * keys < kWarpThreads &&
            kWarpThreads * shape_.bytesOfARow() < sharedLimit_ * 3 / 4)
          continue;
        for (int64_t teams = kWarpThreads / team; teams * team <= kMostThreads; teams *= 2) {
          for (const int keyGroups : {1, 2, 4}) {
            if (keyGroups > 1 && keyGroups * teams * team > 4 * int64_t{kWarpThreads}) continue;
            add({{{rows * teams, int64_t{team} * keys * keyGroups}, {rows, keys}},
                 keyGroups,
                 false});
          }
        }
      }
    }
  }

  /// Adds its stages and splits, unless a smaller tile would hold all the rows or keys as well.
  void add(AttentionTiling tiling) {
    constexpr int kMostSplits = 16;
    constexpr int64_t kFewestKeys = 16;
    constexpr int64_t kMostKeys = 128;
    const int64_t fewestRows =
        tiling.usesTensorCores ? kFragmentRows : kWarpThreads / tiling.team();
    if (tiling.block.m > std::max(2 * rows_ - 1, fewestRows)) return;
    if (tiling.block.n > std::clamp(2 * keys_ - 1, kFewestKeys, kMostKeys)) return;
    tiling.holdsQueries = tiling.usesTensorCores;
    if (registersOf(tiling) > kMostTileRegisters) tiling.holdsQueries = false;
    if (registersOf(tiling) > kMostTileRegisters) return;

    const int64_t steps = tilesIn(keys_, tiling.block.n);
    const int64_t tiles = cost_.tiles(tiling.block.m);
    const int64_t mostSplits =
        !maySplit_ || tiles > kMostSplitTiles ? 1 : std::clamp<int64_t>(steps / 2, 1, kMostSplits);
    for (tiling.stages = 1; tiling.stages <= std::min<int64_t>(steps, 2); ++tiling.stages) {
      const AttentionMemory memory(shape_, tiling);
      if (memory.words * kWordBytes > sharedLimit_) continue;
      AttentionDemands demands = demandsOf(tiling, memory);
      for (demands.splits = 1; demands.splits <= mostSplits; ++demands.splits) {
        Estimate estimate{tiling, cost_.seconds(demands)};
        estimate.tiling.splits = demands.splits;
        (demands.splits == 1 ? whole_ : split_).push_back(estimate);
      }
    }
  }

  int64_t registersOf(const AttentionTiling& tiling) const {
    const AttentionMemory memory(shape_, tiling);
    const Tile& own = tiling.registers;
    const int64_t rows = tiling.usesTensorCores ? own.m / 8 : own.m;
    const int64_t scores = rows * tiling.keysOfAGroup() / tiling.team();
    const int64_t operands = !tiling.usesTensorCores ? kChunkWords * (std::max(own.m, own.n) + 1)
                             : tiling.holdsQueries   ? rows * memory.queries.chunks + 16
                                                     : 16;
    // A mask is loaded before it is applied.
    const int64_t mask = cost_.masks().loads ? scores * 3 / 4 : 0;
    // Chunks may pass through registers, or have addresses that are not evenly spaced.
    const bool isEven = std::has_single_bit<uint64_t>(memory.keys.chunks * memory.values.chunks);
    const int64_t fetching =
        (gpu_.copiesAsynchronously() && isCopied_ ? 0 : 16) + (isEven ? 0 : 32);
    // Operands of TF32 are rounded into registers of their own.
    const int64_t rounded = tiling.usesTensorCores && shape_.op().allowsTF32 ? 4 * rows : 0;
    return scores + rows * memory.width / tiling.team() + operands + rounded + mask + fetching;
  }

  AttentionDemands demandsOf(const AttentionTiling& tiling, const AttentionMemory& memory) const {
    constexpr double kStallOfAStep = 300;
    constexpr double kStallOfABarrier = 60;
    constexpr int64_t kForARow = 12;
    constexpr int64_t kForAChunk = 4;
    const Rates& rates = cost_.rates();
    const Tile& own = tiling.registers;
    const int64_t threads = tiling.threads();
    const int64_t warps = threads / kWarpThreads;
    const int64_t chunks = memory.keys.chunks + memory.values.chunks;
    const int64_t rows = tiling.usesTensorCores ? own.m / 8 : own.m;
    const int64_t columns = memory.width / tiling.team();

    // One warp's multiplying instructions, and its loads of 16 bytes a thread.
    int64_t multiplies = rows * own.n * chunks * kChunkWords;
    int64_t loads = (own.m + own.n) * memory.keys.chunks +
                    tiling.keysOfAGroup() / kChunkWords * (own.m + std::max<int64_t>(columns, 4));
    double cyclesOfAMultiply = rates.scalarCycles(kWarpThreads);
    if (tiling.usesTensorCores) {
      multiplies = own.m / kFragmentRows * own.n / kFragmentColumns * chunks / 2;
      loads = (own.n * chunks + (tiling.holdsQueries ? 0 : own.m * memory.keys.chunks)) / 32;
      cyclesOfAMultiply =
          rates.tensorCycles(kFragmentRows, kFragmentColumns, kFragmentBytes, false);
    }
    const int64_t others =
        rows * (columns + kForARow + 2 * std::bit_width<unsigned>(tiling.team()));
    const bool alternates = tiling.stages == 1 && keys_ > tiling.block.n;
    const int64_t registers = registersOf(tiling) + kOtherRegisters;
    const int64_t resultBytes = tiling.block.m * chunks * kVectorBytes;
    return {.block = tiling.block,
            .resident = std::max<int64_t>(
                std::min({gpu_.sharedBytes() / (memory.words * kWordBytes + gpu_.reservedBytes()),
                          kRegisterFile / (threads * registers), gpu_.residentThreads / threads}),
                1),
            .warps = warps,
            .arithmeticCycles = real(warps * multiplies) * cyclesOfAMultiply,
            .instructions = real(warps * (multiplies + loads + others) +
                                 tiling.block.n * chunks * kForAChunk / kWarpThreads),
            // Without tensor cores, neighbours read the same chunks, which halves the passes.
            .sharedBytes = real(threads * loads * kVectorBytes) / (tiling.usesTensorCores ? 1 : 2),
            .stalls = kStallOfAStep + (alternates ? kStallOfABarrier : 0),
            .latency = rates.sustained.latency * (alternates ? 2 : 1),
            .ends = 2 * rates.sustained.latency +
                    real(resultBytes) / rates.sustained.cacheBytesPerCycle};
  }

  const AttentionShape& shape_;
  Gpu gpu_;
  int64_t sharedLimit_;
  AttentionCost cost_;
  bool isCopied_;
  bool maySplit_;
  int64_t rows_;
  int64_t keys_;
  std::vector<Estimate> whole_;
  std::vector<Estimate> split_;
};

/// Whether a run may have one query for many keys, though others have more.
bool mayDecode(const AttentionShape& shape) {
  const auto [fewest, most] = shape.queries().bounds();
  return fewest <= 1 && most > 1 && shape.keys() != shape.queries();
}

/// The kernel for runs with one query. It comes too late to plan a workspace, so it splits its keys
/// only into one that the selected kernel has.
KernelCandidate decodingCandidate(const AttentionShape& shape, const CudaTarget& target) {
  const AttentionShape one = shape.withOneQuery();
  const TilingSearch search(one, target);
  const bool hasWorkspace = !selectionOf(shape.node()).candidate().needs.workspaces.empty();
  Estimate best = hasWorkspace && search.split() ? *search.split() : search.whole().front();
  best.tiling.hasOneQuery = true;
  return {.config = best.tiling.toConfig(),
          .guard = equal(shape.queries(), 1),
          .estimatedSeconds = best.seconds};
}

}  // namespace

KernelCandidates attentionCandidates(const KernelRequest& request, const CudaTarget& target) {
  constexpr size_t kMostCandidates = 6;
  const Value anchor = request.group.anchor;
  if (!isFusableAttention(anchor)) return {};
  const AttentionShape shape(anchor);
  if (request.launch) {
    return mayDecode(shape) ? KernelCandidates{decodingCandidate(shape, target)}
                            : KernelCandidates();
  }
  const TilingSearch search(shape, target, request.size);
  if (search.whole().empty()) return {};

  KernelCandidates candidates;
  const auto add = [&](const Estimate& estimate) {
    const Tiling& tiling = estimate.tiling;
    Needs needs = attentionNeeds(shape);
    if (tiling.splits > 1)
      needs.workspaces = splitWorkspaces(partialResultsOf(shape, tiling.splits));
    candidates.push_back(
        {.config = estimate.tiling.toConfig(),
         .needs = std::move(needs),
         .utilization = utilizationOf(upperBound(shape.tileCount(tiling.block.m)) * tiling.splits),
         .estimatedSeconds = estimate.seconds});
  };
  if (search.split()) add(*search.split());
  // A size class's estimates are set beside those of other sizes, so it lists them all.
  const size_t count = request.beside ? search.whole().size() : kMostCandidates;
  std::ranges::for_each(search.whole() | std::views::take(count), add);
  return withDecodingWorkspace(std::move(candidates), request, target);
}

KernelCandidates withDecodingWorkspace(KernelCandidates candidates, const KernelRequest& request,
                                       const CudaTarget& target) {
  const Value attention = request.group.anchor;
  const AttentionShape shape(attention);
  if (request.beside || !mayDecode(shape)) return candidates;
  const AttentionShape one = shape.withOneQuery();
  const TilingSearch search(one, target);
  if (!search.split()) return candidates;
  const int splits = search.split()->tiling.splits;
  const bool appendsToCache = Viewed(attention->operands[1]).source->as<Concat>() != nullptr;
  KernelCandidates all;
  for (KernelCandidate& candidate : candidates) {
    if (!candidate.needs.workspaces.empty()) {
      Expr& shares = candidate.needs.workspaces.front().type.shape.front();
      shares = max(shares, splits);
    } else if (appendsToCache) {
      // First, to win the tie.
      all.push_back(candidate);
      all.back().needs.workspaces = splitWorkspaces(partialResultsOf(one, splits));
    }
    all.push_back(std::move(candidate));
  }
  return all;
}

}  // namespace salicon::cuda
