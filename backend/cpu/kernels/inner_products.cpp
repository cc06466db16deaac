// Matmuls with a short M or N, whose operands both lie along K: a matrix times a vector, a few
// queries against a table, a convolution with one filter. Vectors run along K and nothing is
// packed. Each result of a small tile has a vector of accumulators, whose lanes are added up last.
#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/vector_tiles_candidates.h"
#include "ir/graph/contiguity.h"
#include "ir/graph/weights.h"

namespace salicon::cpu {
namespace {

using kernel::Vector;

class InnerProducts {
 public:
  InnerProducts(Lowering& lowering, const Config& config)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        tile_(tileIn(config, "register_tile")),
        lanes_(static_cast<int>(tile_.k)),
        accumulators_(b_.declare("accumulators", kernel::Space::Register, matmul_.accumulator(),
                                 tile_.m * tile_.n * lanes_)) {}

  void build() {
    // The larger operand is walked once, and the smaller stays in the cache.
    const bool byColumns = upperBound(matmul_.n()) > upperBound(matmul_.m());
    Shape grid = matmul_.grid(tile_);
    if (byColumns) std::swap(grid[1], grid[2]);
    const int64_t operations = tile_.m * tile_.n * tilesIn(upperBound(matmul_.k()), lanes_);
    const auto computeTile = [&](const Coordinates& at) {
      batch_ = at[0];
      firstRow_ = at[byColumns ? 2 : 1] * tile_.m;
      firstColumn_ = at[byColumns ? 1 : 2] * tile_.n;
      accumulate();
      write();
    };
    launchAll(b_, {overUnits(b_, grid, operations, computeTile)}, 1);
  }

 private:
  kernel::Ref accumulator(int64_t row, int64_t column) const {
    return b_.vectorAt(accumulators_, row * tile_.n + column, lanes_);
  }

  void accumulate() {
    for (int64_t i = 0; i < tile_.m * tile_.n; ++i) accumulator(0, i) = 0;
    Shape outer = pick(matmul_.parts().extents, matmul_.parts().k);
    const Expr length = outer.back();
    outer.pop_back();
    const Expr whole = floorDiv(length, lanes_);
    b_.loopNest("k", outer, 0, [&](const Coordinates& at) {
      const auto addVector = [&](Expr vector, bool isWhole) {
        Coordinates k = at;
        k.push_back(vector * lanes_ + kernel::lane(lanes_));
        addProducts(k, isWhole ? always() : less(k.back(), length));
      };
      b_.loop("vector", whole, [&](Expr vector) { addVector(vector, true); });
      b_.when(less(0, mod(length, lanes_)), [&] { addVector(whole, false); });
    });
  }

  /// Rows and columns past the end repeat the last one, which costs less than masking them.
  Vector read(size_t operand, Expr index, const Coordinates& k, Expr mask) {
    MaskedIndex maskedIndex = operand == 0
                                  ? matmul_.ofLhs(batch_, min(index, matmul_.m() - 1), 0, lanes_)
                                  : matmul_.ofRhs(batch_, 0, min(index, matmul_.n() - 1), lanes_);
    for (size_t i = 0; i < k.size(); ++i) {
      maskedIndex.at[matmul_.axisOf(operand, matmul_.parts().k[i])] = k[i];
    }
    maskedIndex.mask = mask;
    const Value value = operand == 0 ? matmul_.lhs() : matmul_.rhs();
    return cast(lowering_.reader.readOr(value, maskedIndex, 0), matmul_.accumulator());
  }

  void addProducts(const Coordinates& k, Expr mask) {
    std::vector<Vector> columns(tile_.n);
    for (int64_t i = 0; i < tile_.n; ++i) columns[i] = read(1, firstColumn_ + i, k, mask);
    for (int64_t row = 0; row < tile_.m; ++row) {
      const Vector lhs = read(0, firstRow_ + row, k, mask);
      for (int64_t i = 0; i < tile_.n; ++i) {
        accumulator(row, i) = fma(lhs, columns[i], accumulator(row, i));
      }
    }
  }

  /// The epilogue takes a vector: a row of the tile, or its one column.
  void write() {
    const bool isColumn = tile_.n == 1;
    const auto lanes = static_cast<int>(isColumn ? tile_.m : tile_.n);
    const Expr lane = kernel::lane(lanes);
    for (int64_t row = 0; row < (isColumn ? 1 : tile_.m); ++row) {
      std::vector<Vector> sums(lanes);
      for (int i = 0; i < lanes; ++i) sums[i] = reduceLanes(Opcode::Add, accumulator(row, i));
      lowering_.writer.write(matmul_.ofResult(batch_, firstRow_ + (isColumn ? lane : row),
                                              firstColumn_ + (isColumn ? 0 : lane), lanes),
                             join(sums));
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Matmul matmul_;
  /// Its K is the lanes.
  Tile tile_;
  int lanes_;
  kernel::ArrayId accumulators_;
  Expr batch_;
  Expr firstRow_;
  Expr firstColumn_;
};

KernelCandidates innerProductsCandidates(const KernelRequest& request, const CpuTarget& target) {
  constexpr int64_t kShortestK = 8;
  constexpr int64_t kMostVectors = 16;
  constexpr int64_t kMostWeightColumns = 8;
  constexpr double kCyclesToAddLanes = 5;
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || matmul->parts().k.empty() || bytesOf(matmul->accumulator()) < 4) return {};
  const int label = matmul->parts().k.back();
  const Expr length = matmul->parts().extents[label];
  const int64_t m = upperBound(matmul->m());
  const int64_t n = upperBound(matmul->n());
  const bool hasWeights = isFromWeights(matmul->rhs());
  if (upperBound(length) < kShortestK || std::min(m, n) > kMostVectors ||
      (hasWeights && (n > kMostWeightColumns || matmul->sharedPanel())) ||
      (matmul->fitsTiles() && (matmul->hasComputedWeights() || !isFloat(matmul->operandType())))) {
    return {};
  }

  const int lanes = accumulatorLanes(*matmul, length, target);
  Needs needs;
  double transposing = 0;
  for (size_t i = 0; Value operand : request.group.anchor->operands) {
    const int axis = matmul->axisOf(i, label);
    needs.operands.push_back({.innermost = axis});
    const bool isPacked = i++ == 1 && operand->foldable;
    if (isPacked || liesAlong(operand, axis)) continue;
    // Only an operand that is read many times repays a copy along K.
    if ((i == 1 ? n : m) < kShortestK) return {};
    transposing += real(upperBound(elementCount(operand->shape()))) * kScatteredCycles;
  }

  const double steps =
      real(upperBound(matmul->k()) / upperBound(length)) * real(tilesIn(upperBound(length), lanes));
  // Each load of a row is then masked.
  const double masking = isPaddedAlong(matmul->lhs(), matmul->axisOf(0, label)) ? 1.5 : 0;
  KernelCandidates candidates;
  for (const int64_t rows : {1, 2, 4, 8}) {
    for (const int64_t columns : {1, 2, 4, 8}) {
      if ((rows + 1) * columns + 1 > target.vectorRegisters || rows >= 2 * m || columns >= 2 * n) {
        continue;
      }
      // A multiply-add takes four cycles, and two start in each. So do two loads, at best.
      const double step = std::max(0.5 * real(rows * columns), 4.0) + 0.4 * real(rows + columns) +
                          masking * real(rows);
      const double tiles = real(upperBound(elementCount(matmul->grid({rows, columns}))));
      const double cycles = tiles * (steps * step + real(rows * columns) * kCyclesToAddLanes);
      candidates.push_back(
          {.config = {{settingOf("register_tile", {rows, columns, lanes})}},
           .needs = needs,
           .estimatedSeconds = (cycles + transposing) / kCyclesPerSecond +
                               rooflineOf(target).secondsBesideMatmul(request.group)});
    }
  }
  return candidates;
}

void lowerInnerProducts(Lowering& lowering, const Config& config, const CpuTarget& /*target*/) {
  InnerProducts(lowering, config).build();
}

}  // namespace

const Template kInnerProducts{"inner_products", innerProductsCandidates, lowerInnerProducts};

}  // namespace salicon::cpu
