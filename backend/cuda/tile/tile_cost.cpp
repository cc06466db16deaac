#include "backend/cuda/tile/tile_cost.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "backend/cuda/tile/staged_tile.h"

namespace salicon::cuda {
namespace {

/// Of a typical GPU. It only turns cycles into seconds.
constexpr double kCyclesPerSecond = 1.5e9;

// For one multiprocessor, and much alike on every architecture.
constexpr double kCacheBytesPerCycle = 36;
constexpr double kSharedBytesPerCycle = 128;
/// A scheduler starts an integer instruction for half a warp each cycle.
constexpr double kIssueCycles = 2;
constexpr double kMemoryLatency = 700;
constexpr double kBarrierLatency = 60;
/// Two fences and an atomic operation, one after another.
constexpr double kArrivalLatency = 1800;
constexpr int64_t kRegisterFile = 64 << 10;
constexpr int64_t kSchedulers = 4;

constexpr int kMostSplits = 16;
/// A weight's gradient has few tiles and a vast K. It splits further, into shares this long.
constexpr int kMostLongSplits = 128;
constexpr int64_t kLongShare = 32;
constexpr int64_t kMostSplitRegisters = 192;

double real(int64_t value) { return static_cast<double>(value); }

int64_t stageBytes(const Tile& block, int64_t elementBytes) {
  return (block.m + block.n) * block.k * elementBytes;
}

/// A step's instructions for addresses, masks and conversions. As counted in the machine code of
/// convolutions, there are some for each warp and some for each chunk.
int64_t otherInstructions(const Matmul& matmul, const Tile& block, int64_t elementBytes,
                          int64_t warps) {
  constexpr int64_t kForAWarp = 50;
  constexpr int64_t kForAChunk = 8;
  constexpr int64_t kForAComputedWeight = 6;
  const int64_t chunks = stageBytes(block, elementBytes) / kVectorBytes;
  const int64_t computed = matmul.hasComputedWeights() ? block.n * block.k : 0;
  return warps * kForAWarp + (chunks * kForAChunk + computed * kForAComputedWeight) / kWarpThreads;
}

/// `steps` are one block's share of K, and `instructions` are the others in each.
double cycles(const Gpu& gpu, const Tiling& config, const Demands& demands, int64_t instructions,
              int64_t tiles, int64_t steps) {
  const int64_t fetched = stageBytes(config.block, demands.elementBytes);
  const int64_t threads = demands.warps * kWarpThreads;
  const int64_t blocks = tilesIn(tiles * config.splits, gpu.multiprocessors);
  const int64_t resident =
      std::min({blocks, gpu.sharedBytes() / (config.stages * fetched + gpu.reservedBytes()),
                kRegisterFile / (threads * demands.registers), gpu.residentThreads / threads});

  // The units work side by side, though never perfectly, and blocks hide one another's waits.
  const double schedulers = real(std::min(demands.warps * resident, kSchedulers));
  const std::array units{demands.arithmeticCycles * kSchedulers / schedulers,
                         real(instructions) * kIssueCycles / schedulers,
                         real(demands.sharedBytesRead + fetched) / kSharedBytesPerCycle,
                         real(fetched) / kCacheBytesPerCycle};
  const double work = 0.8 * std::ranges::max(units) + 0.2 * std::reduce(units.begin(), units.end());
  const double latency = kMemoryLatency / std::max(config.stages - 1, 1);
  const double step = std::max(work + kBarrierLatency / real(resident), latency / real(resident));

  const double tileBytes = real(config.block.m * config.block.n * kWordBytes);
  const double ends = (2 * kMemoryLatency + tileBytes / 2 / kCacheBytesPerCycle) / real(resident);
  const double joining = kArrivalLatency + (config.splits + 1) * tileBytes / kCacheBytesPerCycle;
  return real(blocks) * (real(steps) * step + ends) + (config.splits > 1 ? joining : 0);
}

}  // namespace

Roofline rooflineOf(const CudaTarget& target) {
  const double cyclesOfAll = kCyclesPerSecond * target.multiprocessors;
  return {.flops = 2 * kScalarRate * cyclesOfAll, .bytes = kCacheBytesPerCycle * cyclesOfAll};
}

bool fillsTiles(const Matmul& matmul) {
  return matmul.suitsTiles() && matmul.m().bounds().max >= 4 && matmul.n().bounds().max >= 8;
}

bool usesTensorCores(const Matmul& matmul, const CudaTarget& target) {
  return (matmul.operandType() != DType::F32 || matmul.allowsTF32()) &&
         hasTensorCoresFor(matmul.operandType(), target);
}

TiledCandidates::TiledCandidates(const Group& group, const Matmul& matmul, const CudaTarget& target)
    : matmul_(matmul),
      gpu_(typicalGpu(target)),
      sharedLimit_(sharedBytesLimit(target)),
      fusedSeconds_(rooflineOf(target).secondsBesideMatmul(group)) {}

void TiledCandidates::add(const Tiling& tiling, const Demands& demands, const Panel& panel,
                          int64_t alignmentOfK) {
  const Tile& block = tiling.block;
  const Expr allTiles = elementCount(matmul_.grid(block));
  const int64_t tiles = upperBound(allTiles);
  const int64_t steps = tilesIn(matmul_.k().bounds().max, block.k);
  const int64_t instructions =
      otherInstructions(matmul_, block, demands.elementBytes, demands.warps);
  const int64_t longShares = std::min<int64_t>(steps / kLongShare, kMostLongSplits);
  // An open K is mostly far below its bound. Adding up the shares takes registers of its own.
  const bool maySplit = (matmul_.k().isConstant() || longShares >= kMostSplits) &&
                        tiles < gpu_.multiprocessors && tiles <= kMostSplitTiles &&
                        demands.registers <= kMostSplitRegisters;
  const int64_t mostSplits = maySplit ? std::max<int64_t>(kMostSplits, longShares) : 1;

  const auto append = [&](const Tiling& chosen, double cost) {
    Needs needs{{{.alignmentOfK = alignmentOfK},
                 {.panel = panel, .isComputed = matmul_.hasComputedWeights()}}};
    if (chosen.splits > 1) {
      needs.workspaces =
          splitWorkspaces({matmul_.accumulator(), {allTiles, chosen.splits, block.m * block.n}});
    }
    candidates_.push_back({.config = chosen.config(),
                           .needs = std::move(needs),
                           .utilization = utilizationOf(tiles * chosen.splits),
                           .estimatedSeconds = cost / kCyclesPerSecond + fusedSeconds_});
  };
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  for (Tiling tried = tiling; tried.splits <= mostSplits; ++tried.splits) {
    const int64_t share = tilesIn(steps, tried.splits);
    if (share * (tried.splits - 1) >= steps) continue;
    tried.stages = share == 1 ? 1 : static_cast<int>(std::min<int64_t>(tiling.stages, share + 1));
    if (tried.stages * stageBytes(block, demands.elementBytes) > sharedLimit_) continue;
    const double cost = cycles(gpu_, tried, demands, instructions, tiles, share);
    if (tried.splits == 1) append(tried, cost);
    if (cost < least) std::tie(best, least) = std::pair(tried, cost);
  }
  if (best.splits > 1) append(best, least);
}

}  // namespace salicon::cuda
