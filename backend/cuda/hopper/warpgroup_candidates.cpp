#include "backend/cuda/hopper/warpgroup_candidates.h"

#include <algorithm>
#include <array>

#include "backend/cuda/hopper/tile_scheduler.h"
#include "backend/cuda/hopper/warpgroup.h"
#include "backend/cuda/tile/tile_cost.h"

namespace salicon::cuda {
namespace {

struct TileShape {
  int64_t m;
  int64_t n;
  /// Of one warpgroup.
  int64_t rows;
  int teams;
};

constexpr std::array kTileShapes = std::to_array<TileShape>({
    // Two warpgroups share a tile, which can then be the largest.
    {128, 256, 64, 1},
    {256, 128, 128, 1},
    {128, 192, 64, 1},
    {128, 128, 64, 1},
    {128, 96, 64, 1},
    {256, 64, 128, 1},
    {128, 64, 64, 1},
    {128, 32, 64, 1},
    // Ping-pong: one multiplies while the other writes.
    {128, 128, 128, 2},
    {64, 256, 64, 2},
    {128, 64, 128, 2},
    {64, 128, 64, 2},
    {128, 32, 128, 2},
    // One is enough where a block has one small tile.
    {64, 192, 64, 1},
    {64, 128, 64, 1},
    {64, 96, 64, 1},
    {64, 64, 64, 1},
    {64, 32, 64, 1},
});

/// Twice this many accumulators fill a thread's registers.
constexpr int64_t kMostPromoted = 64;
constexpr double kDrainCycles = 150;

class WarpgroupCandidates {
 public:
  WarpgroupCandidates(const KernelRequest& request, const Matmul& matmul, const CudaTarget& target)
      : group_(request.group),
        size_(request.size),
        matmul_(matmul),
        gpu_(typicalGpu(target)),
        rates_(ratesOf(target)),
        work_(request, matmul),
        bytes_(bytesOf(matmul.operandType())) {}

  /// Every tiling that fits, with whole tiles.
  std::vector<WarpgroupTiling> tilings() const {
    std::vector<WarpgroupTiling> all;
    const Panel panel = tensorCorePanel(matmul_);
    // A short line is for where a long one would not do.
    const bool needsShortLines =
        panel.k * bytes_ < kLongLine || (!isBox(kLongLine / bytes_) && isBox(kShortLine / bytes_));
    const int64_t k = (needsShortLines ? kShortLine : kLongLine) / bytes_;
    for (const TileShape& shape : kTileShapes) {
      WarpgroupTiling tiling{{{shape.m, shape.n, k}, {shape.rows, shape.n}}, shape.teams};
      if (!isBox(k) && shape.m > 2 * kWarpgroupRows) continue;
      tiling.promotesSums = matmul_.operandType() == DType::F8E4M3FN;
      if (tiling.promotesSums && tiling.accumulators() > kMostPromoted) continue;
      tiling.stages = stagesFor(tiling);
      all.push_back(tiling);
      tiling.clusterBlocks = 2;
      // Size classes share a node of the graph only if none has clusters.
      if (shape.n % (2 * panel.n) == 0 && size_.isLargest() && upperBound(matmul_.m()) > shape.m)
        all.push_back(tiling);
    }
    return all;
  }

  KernelCandidate candidate(const WarpgroupTiling& tiling) const {
    Needs needs = tensorCoreNeeds(matmul_);
    const Expr tiles = elementCount(matmul_.grid(tiling.cluster()));
    needs.workspaces = TileScheduler::workspacesFor(matmul_, tiling, min(tiles, tilesOf(tiling)));
    const int64_t blocks = tilesOf(tiling) * tiling.splits * tiling.clusterBlocks;
    return {.config = tiling.wholeConfig(),
            .needs = std::move(needs),
            .guard = tiling.splits > 1 ? lessEqual(tiles, tilesOf(tiling)) : always(),
            .utilization = utilizationOf(blocks),
            .estimatedSeconds = rates_.kernelSeconds(cycles(tiling), work_.memoryBytes(rates_))};
  }

  /// The tiling with its best stream-K, if that has fewer cycles. A size class also gets those that
  /// may be best for its smaller runs.
  std::vector<WarpgroupTiling> streamed(const WarpgroupTiling& whole) const {
    // An open K is mostly far below its bound, unless it is as vast as a weight's gradient's.
    constexpr int64_t kVastSteps = 512;
    const int64_t steps = stepsOf(whole);
    if (whole.teams > 1 || (!matmul_.k().isConstant() && steps < kVastSteps)) return {};
    // Dealing out an open number of tiles takes more registers than such a producer has.
    if (whole.starvesProducer() && !isStatic(matmul_.grid(whole.block))) return {};
    std::vector<WarpgroupTiling> all;
    std::optional<WarpgroupTiling> best;
    double least = cycles(whole);
    WarpgroupTiling tried = whole;
    for (tried.splits = 2; tried.splits <= std::min<int64_t>(steps, gpu_.multiprocessors);
         tried.splits += 1 + tried.splits / 8) {
      if (const double cost = cycles(tried); cost < least)
        std::tie(best, least) = std::pair(tried, cost);
      if (!size_.isLargest() && (tried.splits == 4 || tried.splits == 8)) all.push_back(tried);
    }
    if (best) all.push_back(*best);
    return all;
  }

 private:
  int64_t tilesOf(const WarpgroupTiling& tiling) const {
    const Tile tile = tiling.cluster();
    return size_(matmul_.batches()) * tilesIn(size_(matmul_.m()), tile.m) *
           tilesIn(size_(matmul_.n()), tile.n);
  }
  int64_t stepsOf(const WarpgroupTiling& tiling) const {
    return tilesIn(upperBound(matmul_.k()), tiling.block.k);
  }

  int stagesFor(const WarpgroupTiling& tiling) const {
    constexpr int64_t kMostStages = 8;
    constexpr int64_t kForBarriers = 1024;
    const int64_t slabs =
        int64_t{tiling.consumers()} * kWarpgroupWarps * kFragmentRows * kSlabPitch * kWordBytes;
    const int64_t room = gpu_.sharedBytes() - gpu_.reservedBytes() - kForBarriers - slabs;
    const int64_t stage = (tiling.block.m + tiling.block.n) * tiling.block.k * bytes_;
    // Stages that no block would fill only keep the next kernel from starting beside it.
    const int64_t filled = tilesIn(tilesOf(tiling), gpu_.multiprocessors) * stepsOf(tiling);
    return static_cast<int>(std::min({room / stage, kMostStages, std::max<int64_t>(filled, 2)}));
  }

  /// Whether bulk copies are likely to read the left operand. Layouts are chosen later, and decide.
  bool isBox(int64_t termsInAStep) const {
    Value source = matmul_.lhs();
    while (!std::ranges::count(group_.sources, source) && (source->as<View>() || widens(source)))
      source = source->operands[0];
    const bool isStoredAsIs = source->as<Input>() ? source->dtype() == matmul_.lhsType()
                                                  : std::ranges::count(group_.sources, source) > 0;
    const Contraction& parts = matmul_.parts();
    const Expr innermost = parts.extents[parts.k.back()];
    return isStoredAsIs &&
           isMultipleOf(innermost, parts.k.size() > 1 ? termsInAStep : kVectorBytes / bytes_);
  }

  double stepCycles(const WarpgroupTiling& tiling, double busy) const {
    constexpr double kInstructionsForAChunk = 16;
    const Tile& block = tiling.block;
    const int64_t line = block.k * bytes_;
    const int64_t read = block.m / kWarpgroupRows * (kWarpgroupRows + block.n) * line;
    const int64_t fetched = (block.m + block.n / tiling.clusterBlocks) * line;
    // Each of a fetching producer's warps has a scheduler, and no other warp hides its latencies.
    const double chunks =
        isBox(block.k) ? 0 : real(block.m * line) / kVectorBytes / kWarpgroupThreads;
    const double multiplying =
        rates_.tensorCycles(block.m, block.n, line, /*usesWarpgroups=*/true, bytes_ == 1);
    // While one warpgroup promotes its sums, only another can keep the tensor cores busy.
    const double ofOne =
        multiplying / tiling.consumersInATeam() + kDrainCycles + 2 * real(tiling.accumulators());
    return rates_.overlap({tiling.promotesSums ? std::max(multiplying, ofOne) : multiplying,
                           real(read + (block.m + block.n) * line) / kSharedBytesPerCycle,
                           real(fetched) / rates_.cacheBytesPerCycle(busy),
                           chunks * kInstructionsForAChunk * 2 * kIntegerIssueCycles,
                           rates_.sustained.latency / std::max(tiling.stages - 2, 1)});
  }

  double cycles(const WarpgroupTiling& tiling) const {
    constexpr double kClusterCycles = 400;
    const double latency = rates_.sustained.latency;
    const int64_t tiles = tilesOf(tiling);
    const int64_t steps = stepsOf(tiling);
    const int64_t workers =
        std::clamp<int64_t>(gpu_.multiprocessors / tiling.clusterBlocks, 1, tiles * tiling.splits);
    const double busy = real(workers * tiling.clusterBlocks);
    const double step = stepCycles(tiling, busy);
    const double multiplying = real(steps) * step;
    // One warp alone keeps its scheduler about half busy.
    const double schedulers = tiling.consumersInATeam() > 1 ? kSchedulers : kSchedulers / 2;
    const double epilogue =
        kDrainCycles + work_.epilogueCycles(rates_, tiling.block, busy, schedulers);
    // The barriers, the tensor maps and the first stage come one after another.
    const double start = 2.5 * latency + (tiling.clusterBlocks > 1 ? kClusterCycles : 0);

    const double waves = real(tilesIn(tiles, workers));
    if (tiling.teams > 1) {
      return start + multiplying + epilogue +
             (waves - 1) * std::max(multiplying, (multiplying + epilogue) / 2);
    }
    const int64_t left = tiles % workers;
    if (tiling.splits == 1 || left == 0) return start + waves * (multiplying + epilogue);

    const int64_t dealtTo = std::min(workers, left * tiling.splits);
    const bool isEven = dealtTo % left == 0;
    const double owners = real(tilesIn(dealtTo, left) + (isEven ? 0 : 1));
    const double tileBytes = real(tiling.block.m * tiling.block.n * kWordBytes);
    const double leaving =
        tileBytes / rates_.cacheBytesPerCycle(busy) + kLatenciesToArrive * latency;
    const double joining =
        owners *
        std::max(tileBytes / rates_.cacheBytesPerCycle(real(left * tiling.clusterBlocks)), latency);
    return start + (waves - 1) * (multiplying + epilogue) +
           real(tilesIn(left * steps, dealtTo)) * step + (isEven ? 1 : 2) * leaving + joining +
           epilogue;
  }

  const Group& group_;
  RunSize size_;
  const Matmul& matmul_;
  Gpu gpu_;
  Rates rates_;
  MatmulWork work_;
  int64_t bytes_;
};

KernelCandidates warpgroupCandidates(const KernelRequest& request, const CudaTarget& target,
                                     bool streams) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  // One producer warpgroup could not dequantize weights as fast as the consumers multiply them.
  if (!target.isArchSpecific || request.isPerSequence || !matmul || !fillsTiles(*matmul) ||
      !usesTensorCores(*matmul, target) || matmul->hasComputedWeights()) {
    return {};
  }
  const WarpgroupCandidates model(request, *matmul, target);
  KernelCandidates candidates;
  for (const WarpgroupTiling& whole : model.tilings()) {
    for (const WarpgroupTiling& tiling : streams ? model.streamed(whole) : std::vector{whole})
      candidates.push_back(model.candidate(tiling));
  }
  return candidates;
}

}  // namespace

KernelCandidates wholeTileCandidates(const KernelRequest& request, const CudaTarget& target) {
  return warpgroupCandidates(request, target, /*streams=*/false);
}

KernelCandidates streamCandidates(const KernelRequest& request, const CudaTarget& target) {
  return warpgroupCandidates(request, target, /*streams=*/true);
}

}  // namespace salicon::cuda
