#include "backend/cuda/tile/tile_cost.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "backend/cuda/tile/staged_tile.h"
#include "backend/cuda/tile/tile_order.h"
#include "ir/graph/viewed.h"

namespace salicon::cuda {
namespace {

constexpr double kBarrierLatency = 60;

constexpr int kMostSplits = 16;
/// A weight's gradient has few tiles and a vast K. It splits further, into shares this long.
constexpr int kMostLongSplits = 128;
constexpr int64_t kLongShare = 32;
constexpr int64_t kMostSplitRegisters = 192;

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

/// Of the machine code, roughly.
double instructionsFor(Opcode opcode) {
  constexpr std::array kLong{Opcode::Sqrt, Opcode::Exp, Opcode::Log,  Opcode::Tanh, Opcode::Erf,
                             Opcode::Sin,  Opcode::Cos, Opcode::Atan, Opcode::Div,  Opcode::Pow};
  return std::ranges::count(kLong, opcode) > 0 ? 10 : 1;
}

}  // namespace

bool fillsTiles(const Matmul& matmul) {
  return matmul.suitsTiles() && matmul.m().bounds().max >= 4 && matmul.n().bounds().max >= 8;
}

bool usesTensorCores(const Matmul& matmul, const CudaTarget& target) {
  return (matmul.operandType() != DType::F32 || matmul.allowsTF32()) &&
         hasTensorCoresFor(matmul.operandType(), target);
}

Panel tensorCorePanel(const Matmul& matmul) {
  constexpr int64_t kPanelColumns = 32;
  const int64_t bytes = bytesOf(matmul.operandType());
  const bool isShallow = matmul.k().bounds().max * bytes <= kShortLine;
  return matmul.sharedPanel().value_or(
      Panel{kPanelColumns, (isShallow ? kShortLine : kLongLine) / bytes});
}

Needs tensorCoreNeeds(const Matmul& matmul) {
  // An image of floats has its channels padded already. Bytes show only once they are multiplied.
  const bool padsChannels =
      bytesOf(matmul.operandType()) == 1 && matmul.parts().k.size() > 1 && matmul.rhs()->foldable;
  return {{{.alignmentOfK = padsChannels ? kVectorBytes : 1},
           {.panel = tensorCorePanel(matmul), .isComputed = matmul.hasComputedWeights()}}};
}

MatmulWork::MatmulWork(const KernelRequest& request, const Matmul& matmul) {
  const Group& group = request.group;
  const auto size = [&](Value value) { return real(request.size(elementCount(value->shape()))); };
  results = size(group.anchor);
  const double bytes = bytesOf(matmul.operandType());
  // An image is smaller than its windows.
  lhsBytes = std::min(size(matmul.lhs()), size(Viewed(matmul.lhs()).source)) * bytes;
  rhsBytes = size(matmul.rhs()) * bytes;
  narrowestBands =
      real(std::min(request.size(matmul.m()), request.size(matmul.n()))) / kNarrowestBand;

  // Storage types are chosen later. A layer's results are mostly stored as its operands are.
  const auto storedBytes = [&](Value value) {
    const double own = bytesOf(value->dtype());
    return isNarrowFloat(matmul.operandType()) ? std::min(own, bytes) : own;
  };
  std::set<Value> epilogue{group.anchor};
  for (Value result : group.results) epilogueBytes += storedBytes(result);
  epilogueInstructions = real(std::ssize(group.results));
  for (Value node : group.nodes) {
    if (std::ranges::none_of(node->operands, [&](Value it) { return epilogue.contains(it); }))
      continue;
    epilogue.insert(node);
    if (!node->as<Map>()) continue;
    epilogueInstructions += instructionsFor(node->as<Map>()->opcode);
    for (Value operand : node->operands) {
      const Value source = Viewed(operand).source;
      if (!epilogue.contains(operand))
        epilogueBytes += storedBytes(source) * size(source) / results;
    }
  }
}

double MatmulWork::memoryBytes(const Rates& rates) const {
  const double cached = real(rates.cachedBytes());
  const auto [smaller, larger] = std::minmax(lhsBytes, rhsBytes);
  const double bands = std::ceil(std::min(smaller / cached, narrowestBands));
  // What is written last is still in the cache when the kernel ends.
  return smaller + larger * bands + std::max(results * epilogueBytes - cached, 0.0);
}

double MatmulWork::epilogueCycles(const Rates& rates, const Tile& tile, double busy,
                                  double schedulers) const {
  const double elements = real(tile.m * tile.n);
  return rates.overlap({elements * epilogueInstructions / kWarpThreads / schedulers,
                        elements * epilogueBytes / rates.cacheBytesPerCycle(busy)});
}

TiledCandidates::TiledCandidates(const KernelRequest& request, const Matmul& matmul,
                                 const CudaTarget& target)
    : matmul_(matmul),
      size_(request.size),
      gpu_(typicalGpu(target)),
      rates_(ratesOf(target)),
      work_(request, matmul),
      sharedLimit_(sharedBytesLimit(target)) {}

double TiledCandidates::cycles(const Tiling& tiling, const Demands& demands, int64_t instructions,
                               int64_t tiles, int64_t steps) const {
  const int64_t fetched = stageBytes(tiling.block, demands.elementBytes);
  const int64_t threads = demands.warps * kWarpThreads;
  const int64_t blocks = tilesIn(tiles * tiling.splits, gpu_.multiprocessors);
  const int64_t resident =
      std::min({blocks, gpu_.sharedBytes() / (tiling.stages * fetched + gpu_.reservedBytes()),
                kRegisterFile / (threads * demands.registers), gpu_.residentThreads / threads});
  const double busy = real(tiles * tiling.splits) / real(blocks);
  const double cacheRate = rates_.cacheBytesPerCycle(busy);
  const double latency = rates_.sustained.latency;

  // Blocks hide one another's waits.
  const double schedulers = real(std::min(demands.warps * resident, kSchedulers));
  const double work = rates_.overlap(
      {demands.arithmeticCycles * kSchedulers / schedulers,
       real(instructions) * kIntegerIssueCycles / schedulers,
       real(demands.sharedBytesRead + fetched) / kSharedBytesPerCycle, real(fetched) / cacheRate});
  const double step = std::max(work + kBarrierLatency / real(resident),
                               latency / std::max(tiling.stages - 1, 1) / real(resident));

  const double epilogue = work_.epilogueCycles(rates_, tiling.block, busy, schedulers);
  const double tileBytes = real(tiling.block.m * tiling.block.n * kWordBytes);
  const double joining = kLatenciesToArrive * latency + (tiling.splits + 1) * tileBytes / cacheRate;
  return real(blocks) * (real(steps) * step + (2 * latency + epilogue) / real(resident)) +
         (tiling.splits > 1 ? joining : 0);
}

void TiledCandidates::add(const Tiling& tiling, const Demands& demands, const Needs& ofOperands) {
  const Tile& block = tiling.block;
  const Expr allTiles = elementCount(matmul_.grid(block));
  const int64_t tiles = size_(allTiles);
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
    Needs needs = ofOperands;
    if (chosen.splits > 1) {
      needs.workspaces = splitWorkspaces(
          {matmul_.accumulator(), {min(allTiles, tiles), chosen.splits, block.m * block.n}});
    }
    candidates_.push_back(
        {.config = chosen.config(),
         .needs = std::move(needs),
         .guard = chosen.splits > 1 ? lessEqual(allTiles, tiles) : always(),
         .utilization = utilizationOf(tiles * chosen.splits),
         .estimatedSeconds = rates_.kernelSeconds(cost, work_.memoryBytes(rates_))});
  };
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  for (Tiling tried = tiling; tried.splits <= mostSplits; ++tried.splits) {
    const int64_t share = tilesIn(steps, tried.splits);
    if (share * (tried.splits - 1) >= steps) continue;
    tried.stages = share == 1 ? 1 : static_cast<int>(std::min<int64_t>(tiling.stages, share + 1));
    if (tried.stages * stageBytes(block, demands.elementBytes) > sharedLimit_) continue;
    const double cost = cycles(tried, demands, instructions, tiles, share);
    // A size class may want a split that is best only for its smaller runs.
    if (tried.splits == 1 || (!size_.isLargest() && std::has_single_bit<unsigned>(tried.splits)))
      append(tried, cost);
    if (cost < least) std::tie(best, least) = std::pair(tried, cost);
  }
  if (best.splits > 1) append(best, least);
}

}  // namespace salicon::cuda
