// The tilings of the `warpgroup_attention` template that fit a Hopper GPU, and their costs.
#include "backend/cuda/attention/warpgroup_tilings.h"

#include <algorithm>

#include "backend/cuda/attention/block_tilings.h"
#include "backend/cuda/attention/cost.h"
#include "backend/cuda/attention/head_loader.h"
#include "backend/cuda/tile/tile_cost.h"

namespace salicon::cuda {
namespace {

constexpr int64_t kElementBytes = 2;

class WarpgroupTilings {
 public:
  WarpgroupTilings(const AttentionShape& shape, const RunSize& size, const CudaTarget& target)
      : shape_(shape),
        size_(size),
        gpu_(typicalGpu(target)),
        cost_(shape, size, target),
        depth_(swizzledColumns(shape.depth())),
        width_(swizzledColumns(shape.width())),
        areBoxes_(shape.isLikelyCopied()) {}

  KernelCandidates candidates() const {
    KernelCandidates all;
    for (const int64_t consumers : {2, 1, 3}) {
      for (const int64_t keys : {128, 48, 64, 80, 96, 112, 144, 160, 176}) {
        const std::optional<WarpgroupAttentionTiling> tiling = fit(consumers, keys);
        if (!tiling) continue;
        all.push_back({.config = tiling->toConfig(),
                       .needs = attentionNeeds(shape_),
                       .utilization = utilizationOf(cost_.tiles(tiling->block.m)),
                       .estimatedSeconds = cost_.seconds(demandsOf(*tiling))});
      }
    }
    return all;
  }

 private:
  /// What a consumer's thread has for its tiles, after those for addresses and statistics.
  int64_t tileRegistersOf(int64_t consumers) const {
    if (consumers == 3) return areBoxes_ && !cost_.masks().loads && width_ <= 64 ? 128 : 0;
    return consumers == 1 ? 192 : areBoxes_ ? 188 : 168;
  }

  /// With as many stages as are of use, if the registers and shared memory can hold it.
  std::optional<WarpgroupAttentionTiling> fit(int64_t consumers, int64_t keys) const {
    constexpr int64_t kForBarriers = 1024;
    constexpr int64_t kMostStages = 3;
    const int64_t rows = consumers * kWarpgroupRows;
    if (rows - kWarpgroupRows >= size_(shape_.rows())) return std::nullopt;
    if (!areBoxes_ && keys > kWarpgroupRows && keys % kWarpgroupRows != 0) return std::nullopt;
    // The scores, the weights before them, the results, and a mask as it is loaded.
    const int64_t registers =
        keys / 2 + keys / 4 + width_ / 2 + (cost_.masks().loads ? keys / 4 : 0);
    if (registers > tileRegistersOf(consumers)) return std::nullopt;

    const int64_t queryBytes = rows * depth_ * kElementBytes;
    const int64_t stageBytes = keys * (depth_ + width_) * kElementBytes;
    const int64_t room = gpu_.sharedBytes() - gpu_.reservedBytes() - kForBarriers - queryBytes;
    if (room < 2 * stageBytes) return std::nullopt;
    // Stages that no block would fill only keep the next kernel from starting beside it.
    const int64_t waves = tilesIn(cost_.tiles(rows), gpu_.multiprocessors);
    const int64_t filled = waves * tilesIn(upperBound(shape_.keys()), keys);
    const int64_t stages = std::min({room / stageBytes, kMostStages, filled});
    const bool prefetchesQueries = waves > 1 && room - stages * stageBytes >= queryBytes;
    return WarpgroupAttentionTiling{
        {{rows, keys}, {kWarpgroupRows, keys}, static_cast<int>(stages)},
        prefetchesQueries ? 2 : 1};
  }

  AttentionDemands demandsOf(const WarpgroupAttentionTiling& tiling) const {
    constexpr int64_t kForAStep = 120;
    constexpr int64_t kForAFetchedChunk = 16;
    constexpr int64_t kForAResult = 4;
    /// From the end of a warpgroup's `wgmma`, through two shuffles, to the start of the next.
    constexpr double kStallOfAStep = 250;
    const Rates& rates = cost_.rates();
    const Tile& block = tiling.block;
    const int64_t warps = int64_t{tiling.consumers()} * kWarpgroupWarps;
    const int64_t depthBytes =
        tilesIn(shape_.depth() * kElementBytes, kFragmentBytes) * kFragmentBytes;
    const int64_t lineBytes = depthBytes + width_ * kElementBytes;
    const int64_t fetchedChunks = areBoxes_ ? 0 : block.n * lineBytes / kVectorBytes;
    const double consumers = tiling.consumers();
    // A tile's first softmax and its last matmul overlap only the other consumers' work.
    const double alone = real(block.n) * 4 + real(width_ * kForAResult) + 2 * kStallOfAStep;
    return {.block = block,
            .warps = warps,
            .arithmeticCycles = rates.tensorCycles(block.m, block.n, lineBytes, true),
            .instructions = real(warps * (width_ / 2 + kForAStep) +
                                 fetchedChunks * kForAFetchedChunk / kWarpThreads),
            .sharedBytes = consumers * real(kWarpgroupRows * depthBytes + block.n * lineBytes),
            .stalls = kStallOfAStep / (consumers * consumers) +
                      (consumers > 1 ? 0 : rates.tensorCycles(block.m, block.n, depthBytes, true)),
            .latency = rates.sustained.latency * (areBoxes_ ? 0.5 : 2),
            .start = 2.5 * rates.sustained.latency,
            .ends = alone};
  }

  const AttentionShape& shape_;
  RunSize size_;
  Gpu gpu_;
  AttentionCost cost_;
  int64_t depth_;
  int64_t width_;
  bool areBoxes_;
};

}  // namespace

KernelCandidates warpgroupAttentionCandidates(const KernelRequest& request,
                                              const CudaTarget& target) {
  const Value anchor = request.group.anchor;
  if (!target.isArchSpecific || request.isPerSequence || request.launch ||
      !isFusableAttention(anchor))
    return {};
  const AttentionShape shape(anchor, /*packsGroups=*/false);
  // Every tile of queries takes at least one step, and a tensor map has no empty axis.
  if (!isNarrowFloat(shape.op().operandType) || shape.keys().bounds().min < 1 ||
      upperBound(shape.rows()) <= kFragmentRows) {
    return {};
  }
  return withDecodingWorkspace(WarpgroupTilings(shape, request.size, target).candidates(), request,
                               target);
}

}  // namespace salicon::cuda
