// The cost model for matmuls. It estimates the cycles of the busiest multiprocessor for
// each tile, depth of pipeline and split of K, and takes the least.
#include "backend/cuda/tile_cost.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "backend/cuda/gpus.h"
#include "backend/cuda/tile/staged_tile.h"

namespace salicon::cuda {
namespace {

// For one multiprocessor, and much alike on every architecture.
constexpr double kCacheBytesPerCycle = 36;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kScalarRate = 64;
/// A scheduler starts an integer instruction for half a warp each cycle.
constexpr double kIssueCycles = 2;
constexpr double kMemoryLatency = 700;
constexpr double kBarrierLatency = 60;
/// Two fences and an atomic operation, one after another.
constexpr double kArrivalLatency = 1800;
constexpr int64_t kRegisterFile = 64 << 10;
constexpr int64_t kSchedulers = 4;

constexpr int kMostSplits = 16;
/// A weight's gradient has few tiles and a vast depth. It splits further, into shares this long.
constexpr int kMostLongSplits = 128;
constexpr int64_t kLongShare = 32;
constexpr int64_t kMostSplitRegisters = 192;
constexpr int kMostStages = 4;

struct Tiling {
  Tile block;
  Tile registers;
};

/// Registers are a warp's here, and its columns come in multiples of 32.
constexpr std::array kTensorCoreTilings = std::to_array<Tiling>({
    {{128, 256}, {64, 64}},
    {{128, 128}, {64, 64}},
    {{256, 64}, {64, 64}},
    {{128, 128}, {64, 32}},
    {{128, 64}, {64, 32}},
    {{64, 128}, {64, 32}},
    {{128, 32}, {32, 32}},
    {{64, 64}, {32, 32}},
    {{64, 32}, {16, 32}},
    {{32, 64}, {16, 32}},
    {{16, 128}, {16, 32}},
    {{32, 32}, {16, 32}},
    {{16, 64}, {16, 32}},
});

/// Registers are a thread's here, in multiples of 4.
constexpr std::array kRegisterTilings = std::to_array<Tiling>({
    {{128, 128, 8}, {8, 8}},
    {{128, 64, 8}, {8, 8}},
    {{128, 32, 8}, {8, 4}},
    {{64, 64, 8}, {8, 4}},
    {{128, 16, 8}, {4, 4}},
    {{32, 64, 16}, {4, 4}},
    {{32, 32, 16}, {4, 4}},
    {{16, 64, 16}, {4, 4}},
});

/// What one block needs, and what one step of it costs where it has all of a multiprocessor.
struct Demands {
  int64_t warps;
  int64_t registers;
  int64_t elementBytes;
  double arithmeticCycles;
  int64_t sharedBytesRead;
  /// Of all its warps, for addresses, masks and conversions.
  int64_t otherInstructions;
};

double real(int64_t value) { return static_cast<double>(value); }

int64_t stageBytes(const Tile& block, int64_t elementBytes) {
  return (block.m + block.n) * block.k * elementBytes;
}

int64_t tileCount(const Matmul& matmul, const Tile& block) {
  return upperBound(elementCount(matmul.parts().grid(block)));
}

int64_t stepCount(const Matmul& matmul, const Tile& block) {
  return tilesIn(matmul.k().bounds().max, block.k);
}

/// `steps` are one block's share of K.
double cycles(const Gpu& gpu, const KernelConfig& config, const Demands& demands, int64_t tiles,
              int64_t steps) {
  const int64_t fetched = stageBytes(config.block, demands.elementBytes);
  const int64_t threads = demands.warps * kWarpThreads;
  const int64_t blocks = tilesIn(tiles * config.splits, gpu.multiprocessors);
  const int64_t resident =
      std::min({blocks, gpu.sharedBytes() / (config.stages * fetched + gpu.reservedBytes()),
                kRegisterFile / (threads * demands.registers), gpu.residentThreads / threads});

  // The units work side by side, though never perfectly, and blocks hide one another's waits.
  const double schedulers = real(std::min(demands.warps * resident, kSchedulers));
  const std::array units{demands.arithmeticCycles * kSchedulers / schedulers,
                         real(demands.otherInstructions) * kIssueCycles / schedulers,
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

/// Keeps the cheapest of the choices that it is offered.
class BestOf {
 public:
  BestOf(const Matmul& matmul, const CudaTarget& target)
      : matmul_(matmul), gpu_(typicalGpu(target)), sharedLimit_(sharedBytesLimit(target)) {}

  const Gpu& gpu() const { return gpu_; }
  const KernelConfig& winner() const { return best_; }

  /// Tries each split of K.
  void offer(KernelConfig config, const Demands& demands) {
    const int64_t tiles = tileCount(matmul_, config.block);
    const int64_t steps = stepCount(matmul_, config.block);
    const int64_t longShares = std::min<int64_t>(steps / kLongShare, kMostLongSplits);
    // An open depth is mostly far below its bound. Adding up the shares takes registers of its own.
    const bool maySplit = (matmul_.k().isConstant() || longShares >= kMostSplits) &&
                          tiles < gpu_.multiprocessors && tiles <= kMostSplitTiles &&
                          demands.registers <= kMostSplitRegisters;
    const int64_t mostSplits = maySplit ? std::max<int64_t>(kMostSplits, longShares) : 1;
    const int stages = config.stages;
    for (config.splits = 1; config.splits <= mostSplits; ++config.splits) {
      const int64_t share = tilesIn(steps, config.splits);
      if (share * (config.splits - 1) >= steps) continue;
      config.stages = share == 1 ? 1 : static_cast<int>(std::min<int64_t>(stages, share + 1));
      if (config.stages * stageBytes(config.block, demands.elementBytes) > sharedLimit_) continue;
      if (const double cost = cycles(gpu_, config, demands, tiles, share); cost < bestCycles_) {
        bestCycles_ = cost;
        best_ = config;
      }
    }
  }

 private:
  const Matmul& matmul_;
  Gpu gpu_;
  int64_t sharedLimit_;
  KernelConfig best_;
  double bestCycles_ = std::numeric_limits<double>::infinity();
};

/// For addresses, masks and the like.
constexpr int64_t kOtherRegisters = 48;

/// As counted in the machine code of convolutions: some for each warp, and some for each chunk.
int64_t otherInstructions(const Matmul& matmul, const Tile& block, int64_t elementBytes,
                          int64_t warps) {
  constexpr int64_t kForAWarp = 50;
  constexpr int64_t kForAChunk = 8;
  constexpr int64_t kForAComputedWeight = 6;
  const int64_t chunks = stageBytes(block, elementBytes) / kVectorBytes;
  const int64_t computed = matmul.hasComputedWeights() ? block.n * block.k : 0;
  return warps * kForAWarp + (chunks * kForAChunk + computed * kForAComputedWeight) / kWarpThreads;
}

Demands tensorCoreDemands(const Matmul& matmul, const Tile& block, const Tile& warp,
                          const Gpu& gpu) {
  const int64_t bytes = bytesOf(matmul.operandType());
  const int64_t line = block.k * bytes;
  const int64_t warps = partsIn(block, warp);
  return {.warps = warps,
          .registers = sumsPerThread(warp) + (warp.m + warp.n) / 2 + kOtherRegisters,
          .elementBytes = bytes,
          .arithmeticCycles = real(block.m * block.n * line / 2) / gpu.tensorRate,
          .sharedBytesRead = warps * (warp.m + warp.n) * line,
          .otherInstructions = otherInstructions(matmul, block, bytes, warps)};
}

Demands registerTileDemands(const Matmul& matmul, const Tile& block, const Tile& own) {
  const int64_t threads = partsIn(block, own);
  // About half of a warp's reads of shared memory are broadcasts.
  return {
      .warps = threads / kWarpThreads,
      .registers = own.m * own.n + 2 * (own.m + own.n) + kOtherRegisters / 2,
      .elementBytes = kWordBytes,
      .arithmeticCycles = real(block.m * block.n * block.k) / kScalarRate,
      .sharedBytesRead = threads * (own.m + own.n) * block.k * kWordBytes / 2,
      .otherInstructions = otherInstructions(matmul, block, kWordBytes, threads / kWarpThreads)};
}

}  // namespace

bool hasTensorCoresFor(DType factor, const CudaTarget& target) {
  const bool needsAmpere = factor == DType::BF16 || factor == DType::F32 || factor == DType::U8;
  return factor == DType::F16 || (needsAmpere && target.archs.front() >= 80);
}

KernelConfig chooseTensorCores(const Matmul& matmul, const CudaTarget& target) {
  constexpr int64_t kShortLine = 64;
  constexpr int64_t kLongLine = 128;
  constexpr int64_t kPanelColumns = 32;
  const DType factor = matmul.operandType();
  const int64_t bytes = bytesOf(factor);
  // Every tile can read these panels, so variants for other shapes are free to choose theirs.
  const bool isShallow = matmul.k().bounds().max * bytes <= kShortLine;
  const Panel panel = matmul.sharedPanel().value_or(
      Panel{kPanelColumns, (isShallow ? kShortLine : kLongLine) / bytes});

  BestOf bestOf(matmul, target);
  const bool isAsynchronous = bestOf.gpu().copiesAsynchronously() && !matmul.hasComputedWeights();
  for (auto [block, warp] : kTensorCoreTilings) {
    const int64_t sums = sumsPerThread(warp);
    for (const int64_t line : {kShortLine, kLongLine}) {
      // The largest tiles leave no registers for a long line's addresses, or for chunks in passing.
      if (sums > 64 && (line == kLongLine || !isAsynchronous || factor == DType::F32)) continue;
      block.k = line / bytes;
      if (block.k > panel.k) continue;
      const Demands demands = tensorCoreDemands(matmul, block, warp, bestOf.gpu());
      for (int stages = isAsynchronous ? kMostStages : 2; stages >= (isAsynchronous ? 3 : 2);
           --stages) {
        bestOf.offer({.schedule = Schedule::TensorCores,
                      .block = block,
                      .registers = warp,
                      .panel = panel,
                      .stages = stages},
                     demands);
      }
    }
  }
  return bestOf.winner();
}

KernelConfig chooseRegisterTiles(const Matmul& matmul, const CudaTarget& target) {
  BestOf bestOf(matmul, target);
  for (const auto& [block, own] : kRegisterTilings) {
    if (matmul.sharedPanel() && matmul.sharedPanel()->n != block.n) continue;
    bestOf.offer({.schedule = Schedule::RegisterTiles,
                  .block = block,
                  .registers = own,
                  .panel = Panel{block.n, 1},
                  .stages = 2},
                 registerTileDemands(matmul, block, own));
  }
  return bestOf.winner();
}

double estimateCycles(Value contract, const CudaTarget& target) {
  const Matmul matmul(contract);
  const KernelConfig& config = matmul.config();
  const Gpu gpu = typicalGpu(target);
  const Demands demands = config.schedule == Schedule::TensorCores
                              ? tensorCoreDemands(matmul, config.block, config.registers, gpu)
                              : registerTileDemands(matmul, config.block, config.registers);
  return cycles(gpu, config, demands, tileCount(matmul, config.block),
                tilesIn(stepCount(matmul, config.block), config.splits));
}

}  // namespace salicon::cuda
