// The cost model for matmuls on the CPU: the tile of registers that takes the fewest
// cycles, and the slab of weights that the cache holds.
#include <algorithm>
#include <limits>

#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/schedules.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/weights.h"

namespace salicon::cpu {
namespace {

/// Each row of a tile needs a pointer in a general register.
constexpr int64_t kMostRows = 8;

/// Cycles for one term of a tile, on a core with two FMA units of four cycles' latency. Loads
/// overlap with the arithmetic, but not perfectly, and a vector comes from further than a scalar.
double cyclesPerTerm(int64_t rows, int64_t vectors) {
  return std::max(0.5 * static_cast<double>(rows * vectors), 4.0) +
         0.2 * static_cast<double>(rows) + 0.2 * static_cast<double>(vectors) + 0.5;
}

/// x86 without VNNI sums two matmuls of bytes with saturation, which weights of seven bits never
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
int64_t termsInDotProduct(DType factor, const CpuTarget& target) {
  if (factor == DType::U8) return 4;
  if (factor == DType::I16) return isX86(target) ? 2 : 1;
  return factor == DType::BF16 && target.dotsBF16 ? 2 : 1;
}

/// `spare` registers hold neither sums nor operands.
Tile chooseRegisterTile(const Matmul& matmul, int spare, const CpuTarget& target) {
  const int64_t rows = upperBound(matmul.m());
  const int64_t columns = matmul.n().bounds().max;
  const int64_t lanes = lanesFor(target, columns);
  Tile best;
  double bestCycles = std::numeric_limits<double>::infinity();
  for (int64_t vectors = 1; vectors <= 4; ++vectors) {
    if (matmul.sharedPanel() && matmul.sharedPanel()->n != vectors * lanes) continue;
    // Besides the sums, a tile holds one term of the right operand and one broadcast of the left.
    const int64_t mostRows =
        std::min(kMostRows, (target.vectorRegisters - vectors - 1 - spare) / vectors);
    for (int64_t height = 1; height <= mostRows; ++height) {
      const int64_t tiles = tilesIn(rows, height) * tilesIn(columns, vectors * lanes);
      const double cycles = static_cast<double>(tiles) * cyclesPerTerm(height, vectors);
      if (cycles < bestCycles) {
        bestCycles = cycles;
        best = {height, vectors * lanes, 1};
      }
    }
  }
  return best;
}

}  // namespace

bool multipliesBytes(const Matmul& matmul, const CpuTarget& target) {
  return matmul.suitsTiles() && (target.dotsBytes || (isX86(target) && hasSevenBitWeights(matmul)));
}

KernelConfig chooseVectorTiles(const Matmul& matmul, const CpuTarget& target) {
  const int64_t rows = upperBound(matmul.m());
  const DType factor = matmul.operandType();
  const bool computesRhs = matmul.hasComputedWeights();
  const int64_t together = computesRhs ? 1 : termsInDotProduct(factor, target);
  // Without VNNI, a matmul waits in a register to be added, and bytes need a vector of ones too.
  const int spare = factor == DType::U8                    ? (target.dotsBytes ? 0 : 2)
                    : factor == DType::I16 && together > 1 ? 1
                                                           : 0;
  Tile registers = chooseRegisterTile(matmul, spare, target);
  // A step of several terms has less of the loop's own work. With computed weights it also takes
  // all the codes in a byte, so that the place of each is known. Several dot products in a step
  // would run out of registers.
  const Expr innermost = matmul.parts().extents[matmul.parts().k.back()];
  registers.k = together > 1                 ? together
                : isMultipleOf(innermost, 4) ? 4
                : isMultipleOf(innermost, 2) ? 2
                                             : 1;

  // A task is a column of tiles. They share a slab of the right operand, which must stay in the
  // second-level cache along with the next slab and the rows of the left.
  constexpr int64_t kMostTiles = 16;
  const int64_t tiles = tilesIn(rows, registers.m);
  const int64_t tilesPerTask = tilesIn(tiles, tilesIn(tiles, kMostTiles));
  const int64_t slabBytes = target.cacheBytes / 8;
  return {
      .schedule = Schedule::VectorTiles,
      .block = {tilesPerTask * registers.m, registers.n, slabBytes / (registers.n * 4) * together},
      .registers = registers,
      .panel = Panel{registers.n, together},
      .alignmentOfK = together,
      .computesRhs = computesRhs};
}

}  // namespace salicon::cpu
