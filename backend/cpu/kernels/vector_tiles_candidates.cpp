// The cost model for matmuls on the CPU: the cycles of each tile of registers, and the slab of
// weights that the cache holds.
#include "backend/cpu/kernels/vector_tiles_candidates.h"

#include <algorithm>

#include "backend/cpu/kernels/runs.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"

namespace salicon::cpu {
namespace {

/// Of a typical core. It only turns cycles into seconds.
constexpr double kCyclesPerSecond = 3e9;
/// Each row of a tile needs a pointer in a general register.
constexpr int64_t kMostRows = 8;

/// Cycles for one term of a tile, on a core with two FMA units of four cycles' latency. Loads
/// overlap with the arithmetic, but not perfectly, and a vector comes from further than a scalar.
double cyclesPerStep(int64_t rows, int64_t vectors) {
  return std::max(0.5 * static_cast<double>(rows * vectors), 4.0) +
         0.2 * static_cast<double>(rows) + 0.2 * static_cast<double>(vectors) + 0.5;
}

/// x86 without VNNI sums two products of bytes with saturation, which weights of seven bits never
/// reach. onnxruntime's quantiser writes those when it is asked to reduce their range.
bool hasSevenBitWeights(const Matmul& matmul) {
  Value codes = matmul.rhs();
  if (!isFromWeights(codes)) return false;
  while (bytesOf(codes->dtype()) > 1 && !codes->operands.empty() && !codes->asView<Pad>()) {
    codes = codes->operands[0];
  }
  if (codes->dtype() != DType::I8 || !keptConstant(codes)->foldable) return false;
  const Tensor weights = fold(keptConstant(codes));
  return std::all_of(weights.data(), weights.data() + weights.bytes(),
                     [](std::byte code) { return std::abs(std::to_integer<int8_t>(code)) <= 64; });
}

bool isX86(const CpuTarget& target) { return target.triple.starts_with("x86"); }

/// How many terms one instruction multiplies and adds, for each lane.
int64_t termsInDotProduct(DType operandType, const CpuTarget& target) {
  if (operandType == DType::U8) return 4;
  if (operandType == DType::I16) return isX86(target) ? 2 : 1;
  return operandType == DType::BF16 && target.dotsBF16 ? 2 : 1;
}

/// The kernel tests for padding outside its innermost loop, which must be long to hide that. It
/// runs over a convolution's channels, but along the padded image itself in a filter's gradient.
bool testsPaddingOften(Value node, const Contraction& parts) {
  constexpr int64_t kFewestChannels = 8;
  const Axes& labels = node->as<Contract>()->lhs;
  const auto innermost = std::ranges::max_element(labels);
  if (parts.extents[*innermost].bounds().max < kFewestChannels) return true;
  Coordinates position = anyPosition(node->operands[0]->shape());
  const Expr term = position[innermost - labels.begin()];
  for (Value view : Viewed(node->operands[0]).views) {
    const auto [coordinates, inside] =
        sourcePosition(view->as<View>()->step, view->operands[0]->shape(), position);
    if (inside.dependsOn(term)) return true;
    position = coordinates;
  }
  return false;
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

/// A task is a column of tiles. They share a slab of the right operand, which must stay in the
/// second-level cache along with the next slab and the rows of the left.
Tile blockFor(int64_t m, const Tile& registers, int64_t together, const CpuTarget& target) {
  constexpr int64_t kMostTiles = 16;
  const int64_t tiles = tilesIn(m, registers.m);
  const int64_t tilesPerTask = tilesIn(tiles, tilesIn(tiles, kMostTiles));
  const int64_t slabBytes = target.cacheBytes / 8;
  return {tilesPerTask * registers.m, registers.n, slabBytes / (registers.n * 4) * together};
}

}  // namespace

Roofline rooflineOf(const CpuTarget& target) {
  // Two multiply-adds of vectors in a cycle, and what the last-level cache gives.
  return {.flops = kCyclesPerSecond * target.vectorBytes, .bytes = kCyclesPerSecond * 10};
}

bool multipliesBytes(const Matmul& matmul, const CpuTarget& target) {
  return matmul.suitsTiles() && (target.dotsBytes || (isX86(target) && hasSevenBitWeights(matmul)));
}

KernelCandidates vectorTilesCandidates(const KernelRequest& request, const CpuTarget& target) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || !matmul->suitsTiles()) return {};
  const int64_t m = upperBound(matmul->m());
  const int64_t n = upperBound(matmul->n());
  const int64_t lanes = lanesFor(target, n);
  const bool computesRhs = matmul->hasComputedWeights();
  const int64_t together = computesRhs ? 1 : termsInDotProduct(matmul->operandType(), target);
  const int spare = spareRegisters(matmul->operandType(), together, target);
  const int64_t step = stepOfK(*matmul, together);
  const std::optional<Panel> shared = matmul->sharedPanel();
  // Otherwise an element would be converted again for each panel.
  const OperandNeeds lhs =
      together > 1
          ? OperandNeeds{.storage = matmul->operandType(),
                         .convertsOnce = true,
                         .alignmentOfK = together}
          : OperandNeeds{.storesPadding = testsPaddingOften(request.group.anchor, matmul->parts())};
  const auto steps = static_cast<double>(upperBound(matmul->batches())) *
                     static_cast<double>(tilesIn(upperBound(matmul->k()), together));
  const double fusedSeconds = rooflineOf(target).secondsBesideMatmul(request.group);

  KernelCandidates candidates;
  for (int64_t vectors = 1; vectors <= 4; ++vectors) {
    if (shared && shared->n != vectors * lanes) continue;
    // Besides its accumulators, a tile holds a row of the right operand and one broadcast of the
    // left.
    const int64_t mostRows =
        std::min(kMostRows, (target.vectorRegisters - vectors - 1 - spare) / vectors);
    for (int64_t height = 1; height <= mostRows; ++height) {
      const Tile registers{height, vectors * lanes, step};
      const int64_t tiles = tilesIn(m, registers.m) * tilesIn(n, registers.n);
      const double cycles = static_cast<double>(tiles) * cyclesPerStep(height, vectors) * steps;
      candidates.push_back(
          {.config = {{settingOf("block_tile", blockFor(m, registers, together, target)),
                       settingOf("register_tile", registers)}},
           .needs = {{lhs, {.panel = Panel{registers.n, together}, .isComputed = computesRhs}}},
           .estimatedSeconds = cycles / kCyclesPerSecond + fusedSeconds});
    }
  }
  return candidates;
}

}  // namespace salicon::cpu
