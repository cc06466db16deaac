// The cost model for matmuls on the CPU: the cycles of each tile of registers, and the slab of
// weights that the cache holds.
#include "backend/cpu/kernels/vector_tiles_candidates.h"

#include <algorithm>

#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/panels.h"
#include "ir/eval/weight_properties.h"
#include "ir/graph/contiguity.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"

namespace salicon::cpu {
namespace {

/// Each row of a tile needs a pointer in a general register.
constexpr int64_t kMostRows = 8;
/// With fewer, inner products need no transposed operand at all.
constexpr int64_t kFewestRowsToTranspose = 32;

/// x86 without VNNI sums two products of bytes with saturation, which weights of seven bits never
/// reach. onnxruntime's quantiser writes those when it is asked to reduce their range.
bool hasSevenBitWeights(const Matmul& matmul) {
  Value codes = matmul.rhs();
  if (!isFromWeights(codes)) return false;
  while (bytesOf(codes->dtype()) > 1 && !codes->operands.empty() && !codes->asView<Pad>()) {
    codes = codes->operands[0];
  }
  return codes->dtype() == DType::I8 && keptConstant(codes)->foldable &&
         relyOn({WeightProperty::SevenBits}, {keptConstant(codes)});
}

bool anyDotsBytes(std::span<const CpuTarget> processors) {
  return std::ranges::any_of(processors, &CpuTarget::dotsBytes);
}

/// Whether x86 without VNNI may add the pairs of two dot products of bytes before it widens them,
/// which saves a fifth of its time. `--quantize` chooses weights that allow it.
bool sumsQuadsInI16(const Matmul& matmul, const CpuTarget& target) {
  if (matmul.operandType() != DType::U8 || !target.sumsBytesInI16()) return false;
  const Value rhs = matmul.rhs();
  const int axis = matmul.axisOf(1, matmul.parts().k.back());
  if (!rhs->foldable || rhs->dtype() != DType::I32 || !isMultipleOf(rhs->shape()[axis], 8))
    return false;
  const int64_t stride = elementCount(std::span(rhs->shape()).subspan(axis + 1)).value();
  return relyOn({WeightProperty::SmallQuadSums, stride}, {rhs});
}

/// How many terms one instruction multiplies and adds, for each lane.
int64_t termsInDotProduct(DType operandType, const CpuTarget& target) {
  if (operandType == DType::U8) return 4;
  if (operandType == DType::I16) return target.isX86() ? 2 : 1;
  return operandType == DType::BF16 && target.dotsBF16 ? 2 : 1;
}

/// The panel that a tile of any width must read: a variant's, or a fleet's.
std::optional<Panel> givenPanel(const Matmul& matmul, const CpuTarget& target) {
  if (matmul.sharedPanel() || target.fleet.empty() || !isFromWeights(matmul.rhs()))
    return matmul.sharedPanel();
  Panel panel{kColumnsOfFleet};
  for (const CpuTarget& each : target.fleet) {
    if (!matmul.hasComputedWeights())
      panel.k = std::max(panel.k, termsInDotProduct(matmul.operandType(), each));
  }
  return panel;
}

/// The kernel tests for padding outside its innermost loop, which must be long to hide that. It
/// runs over a convolution's channels, but along the padded image itself in a filter's gradient.
bool testsPaddingOften(Value node, const Contraction& parts) {
  constexpr int64_t kFewestChannels = 8;
  const Axes& labels = node->as<Contract>()->lhs;
  const auto innermost = std::ranges::max_element(labels);
  return parts.extents[*innermost].bounds().max < kFewestChannels ||
         isPaddedAlong(node->operands[0], static_cast<int>(innermost - labels.begin()));
}

/// The registers that hold neither accumulators nor operands. Without VNNI, a product waits in one
/// to be added, and bytes need a vector of ones too.
int spareRegisters(DType operandType, int64_t together, const CpuTarget& target) {
  if (operandType == DType::U8) return target.dotsBytes ? 0 : 2;
  return operandType == DType::I16 && together > 1 ? 1 : 0;
}

/// A longer step of K has less of the loop's own work. With computed weights it also takes all the
/// codes in a byte, so that the place of each is known. Several dot products in a step would run
/// out of registers.
int64_t stepOfK(const Matmul& matmul, int64_t together) {
  const Expr innermost = matmul.parts().extents[matmul.parts().k.back()];
  return together > 1                 ? together
         : isMultipleOf(innermost, 4) ? 4
         : isMultipleOf(innermost, 2) ? 2
                                      : 1;
}

/// Long columns of tiles fetch the fewest slabs, but a few tasks are not shared evenly by threads.
/// A slab costs more if the task stages it.
int64_t tilesInATask(int64_t tiles, int64_t columns, const Tile& registers, bool stages) {
  constexpr int64_t kMostSumsHeld = 6 << 10;
  const int64_t mostTiles =
      std::max<int64_t>(stages ? kMostSumsHeld / (registers.m * registers.n) : 0, 16);
  const double tilesToFetchASlab = stages ? 2 : 0.5;
  const auto cost = [&](int64_t share) {
    const int64_t tasks = columns * tilesIn(tiles, share);
    double waited = 0;
    // Few threads are more likely than many.
    for (const int64_t threads : {1, 2, 2, 4, 8}) {
      waited += real(tilesIn(tasks, threads) * threads) / (threads > 2 ? real(threads) : 1);
    }
    return waited * (real(tiles) / real(tilesIn(tiles, share)) + tilesToFetchASlab);
  };
  int64_t best = evenShare(tiles, mostTiles);
  for (int64_t most = best - 1; most > 1; --most) {
    if (const int64_t share = evenShare(tiles, most); cost(share) < cost(best)) best = share;
  }
  return best;
}

/// A task is a column of tiles. They share a slab of the right operand, which must stay in the
/// second-level cache along with the next slab and the rows of the left.
Tile blockFor(const Matmul& matmul, const Tile& registers, int64_t together,
              const CpuTarget& target, bool stages = false) {
  const int64_t tilesPerTask =
      tilesInATask(tilesIn(upperBound(matmul.m()), registers.m),
                   upperBound(matmul.batches()) * tilesIn(upperBound(matmul.n()), registers.n),
                   registers, stages);
  const int64_t slabBytes = target.cacheBytes / 8;
  return {tilesPerTask * registers.m, registers.n,
          slabBytes / (registers.n * bytesOf(matmul.accumulator())) * together};
}

bool hasLongRows(const Matmul& matmul, const Tile& registers) {
  return upperBound(matmul.n()) > 2 * registers.n;
}

/// A packed copy of a smaller right operand stays in the cache, and a loop may make it just once.
bool outgrowsCache(const Matmul& matmul, const CpuTarget& target) {
  return upperBound(matmul.k() * matmul.n()) >= target.cacheBytes / bytesOf(matmul.accumulator());
}

/// A large matrix that is read once comes from memory fastest a few long pieces of rows at a time.
Tile blockInPlace(const Matmul& matmul, const Tile& registers, const CpuTarget& target) {
  constexpr int64_t kStreams = 8;
  constexpr int64_t kLongestPieceBytes = 4 << 10;
  constexpr int64_t kWantedTasks = 4;
  const Tile block = blockFor(matmul, registers, 1, target,
                              hasLongRows(matmul, registers) && outgrowsCache(matmul, target));
  const int64_t bytes = bytesOf(matmul.accumulator());
  if (!hasLongRows(matmul, registers) || stagesRhs(matmul, block, registers) ||
      upperBound(matmul.batches() * matmul.k() * matmul.n()) <= target.cacheBytes / bytes) {
    return block;
  }
  const int64_t strips = tilesIn(upperBound(matmul.n()), registers.n);
  const int64_t tasks = tilesIn(kWantedTasks, upperBound(matmul.batches()));
  const int64_t most = std::min(kLongestPieceBytes / (registers.n * bytes), tilesIn(strips, tasks));
  return {block.m, evenShare(strips, most) * registers.n, kStreams};
}

/// A tile takes a few elements from each line of the cache that it touches, if the left operand
/// lies along M, as in a weight's gradient. Those lines are a row apart, and so evict one another.
bool packsLhs(const Matmul& matmul) {
  constexpr int64_t kLeastExtent = 128;
  const Value lhs = matmul.lhs();
  return !isFromWeights(lhs) && matmul.parts().m.size() == 1 &&
         std::ranges::none_of(Viewed(lhs).views, &Node::asView<Window>) &&
         std::min({upperBound(matmul.m()), upperBound(matmul.n()), upperBound(matmul.k())}) >=
             kLeastExtent &&
         liesAlong(lhs, matmul.axisOf(0, matmul.parts().m.back()));
}

/// For one pass over the right operand, a vector at a time.
double cyclesToCopyRhs(const Matmul& matmul, int64_t lanes) {
  return real(upperBound(elementCount(matmul.rhs()->shape()))) / real(lanes) *
         (matmul.rhsLiesAlongN() ? kCopyCycles : kScatteredCycles * real(lanes));
}

}  // namespace

Roofline rooflineOf(const CpuTarget& target) {
  // Two multiply-adds of vectors in a cycle, and what the last-level cache gives.
  return {.flops = kCyclesPerSecond * target.vectorBytes, .bytes = kCyclesPerSecond * 10};
}

bool isPaddedAlong(Value operand, int axis) {
  Coordinates position = anyPosition(operand->shape());
  const Expr term = position[axis];
  for (Value view : Viewed(operand).views) {
    const auto [coordinates, inside] =
        sourcePosition(view->as<View>()->step, view->operands[0]->shape(), position);
    if (inside.dependsOn(term)) return true;
    position = coordinates;
  }
  return false;
}

bool stagesRhs(const Matmul& matmul, const Tile& block, const Tile& registers) {
  return hasLongRows(matmul, registers) && block.m > 2 * registers.m;
}

bool multipliesBytes(const Matmul& matmul, const CpuTarget& target) {
  // A processor that has to widen bytes does so in registers, if another wants them as they are.
  const bool dots =
      isFromWeights(matmul.rhs()) ? anyDotsBytes(target.fleetOrSelf()) : target.dotsBytes;
  return matmul.suitsTiles() && (dots || (target.isX86() && hasSevenBitWeights(matmul)));
}

KernelCandidates vectorTilesCandidates(const KernelRequest& request, const CpuTarget& target) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || !matmul->fitsTiles()) return {};
  const int64_t m = upperBound(matmul->m());
  const int64_t n = upperBound(matmul->n());
  const int64_t lanes = accumulatorLanes(*matmul, matmul->n(), target);
  const bool computesRhs = matmul->hasComputedWeights();
  const int64_t together = computesRhs ? 1 : termsInDotProduct(matmul->operandType(), target);
  const int64_t dots = together > 1 && !request.launch && sumsQuadsInI16(*matmul, target) ? 2 : 1;
  const bool widensBytes = together == 4 && dots == 1 && !target.dotsBytes &&
                           anyDotsBytes(target.fleet) &&
                           !(target.isX86() && hasSevenBitWeights(*matmul));
  const int64_t spare = spareRegisters(matmul->operandType(), together, target) + dots - 1;
  const int64_t step = stepOfK(*matmul, together * dots);
  const std::optional<Panel> given = givenPanel(*matmul, target);
  // Otherwise an element would be converted again for each panel.
  OperandNeeds lhs =
      together > 1
          ? OperandNeeds{.storage = matmul->operandType(),
                         .convertsOnce = true,
                         .alignmentOfK = together}
          : OperandNeeds{.storesPadding = testsPaddingOften(request.group.anchor, matmul->parts())};
  if (together == 1 && !request.launch && packsLhs(*matmul))
    lhs = {.panel = Panel{kColumnsOfFleet}};
  const auto steps = static_cast<double>(upperBound(matmul->batches())) *
                     static_cast<double>(tilesIn(upperBound(matmul->k()), together * dots));
  const double fusedSeconds = rooflineOf(target).secondsBesideMatmul(request.group);
  const bool isLive = !isFromWeights(matmul->rhs());
  const bool readsInPlace = isLive && together == 1 && matmul->rhsLiesAlongN();
  const bool transposes = isLive && together == 1 && !readsInPlace && matmul->rhsLiesAlongK() &&
                          m >= kFewestRowsToTranspose && outgrowsCache(*matmul, target);
  const double copying = isLive ? cyclesToCopyRhs(*matmul, lanes) : 0;
  // A packed copy is written to memory and read again, by a kernel of its own.
  const double packing = isLive ? 2 * copying + kLaunchCycles : 0;

  KernelCandidates candidates;
  for (int64_t vectors = 1; vectors <= 4; ++vectors) {
    if (given && (target.fleet.empty() ? given->n != vectors * lanes
                                       : !fitsPanels(vectors * lanes, given->n))) {
      continue;
    }
    // Besides its accumulators, a tile holds a row of the right operand and a broadcast of the left
    // for each dot product.
    const int64_t operands = (widensBytes ? 2 : dots) * (vectors + 1);
    const int64_t mostRows =
        std::min(kMostRows, (target.vectorRegisters - operands - spare) / vectors);
    for (int64_t height = 1; height <= mostRows; ++height) {
      const Tile registers{height, vectors * lanes, step};
      const int64_t tiles = tilesIn(m, registers.m) * tilesIn(n, registers.n);
      const double cycles =
          static_cast<double>(tiles) * cyclesPerStep(dots * height, vectors) * steps;
      const auto add = [&](const Tile& block, const OperandNeeds& rhs, double extraCycles) {
        Config config{{settingOf("block_tile", block), settingOf("register_tile", registers)}};
        if (widensBytes) config.settings.push_back({"widens_bytes", {1}});
        candidates.push_back(
            {.config = std::move(config),
             .needs = {{lhs, rhs}},
             .estimatedSeconds = (cycles + extraCycles) / kCyclesPerSecond + fusedSeconds});
      };
      if (matmul->suitsTiles()) {
        add(blockFor(*matmul, registers, together, target),
            {.panel = given.value_or(Panel{registers.n, together}), .isComputed = computesRhs},
            packing);
      }
      if (readsInPlace) {
        const Tile block = blockInPlace(*matmul, registers, target);
        add(block, {.innermost = matmul->axisOf(1, matmul->parts().n.back())},
            hasLongRows(*matmul, registers) ? real(tilesIn(m, block.m)) * copying : 0);
      }
      if (transposes) {
        const Tile block = blockFor(*matmul, registers, 1, target, /*stages=*/true);
        add(block, {.innermost = matmul->axisOf(1, matmul->parts().k.back())},
            real(tilesIn(m, block.m)) * copying * kTransposedCopyCycles /
                (kScatteredCycles * real(lanes)));
      }
    }
  }
  return candidates;
}

}  // namespace salicon::cpu
