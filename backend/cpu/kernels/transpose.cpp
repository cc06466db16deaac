// Transposes, and whatever is fused with them. A tile is computed in vectors along the sources'
// memory, transposed in registers, and stored in vectors along the result's.
#include "backend/common/transposition.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/shuffles.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

/// A task takes a square of this many tiles a side, and so uses whole lines of the caches.
constexpr int64_t kTilesInASide = 4;
/// A tile is unrolled, with all that is fused into it.
constexpr size_t kMostFusedNodes = 32;

int tileSide(const Lowering& lowering, const CpuTarget& target) {
  const int bytes = bytesOf(computeType(lowering.group.results[0]->dtype()));
  return target.vectorBytes / std::max(bytes, 4);
}

class TransposedTiles {
 public:
  TransposedTiles(Lowering& lowering, const Transposition& matrix, int lanes)
      : lowering_(lowering), b_(lowering.b), matrix_(matrix), lanes_(lanes) {}

  void build() {
    const Expr down = ceilDiv(matrix_.rows(), lanes_);
    const Expr across = ceilDiv(matrix_.columns(), lanes_);
    const int64_t width = std::min(upperBound(across), kTilesInASide);
    const int64_t height = kTilesInASide * kTilesInASide / width;
    Shape grid = matrix_.batch();
    grid.insert(grid.end(), {ceilDiv(down, height), ceilDiv(across, width)});
    b_.launch(elementCount(grid));
    batch_ = unflatten(b_.task(), grid);
    const Expr top = batch_.end()[-2] * height;
    const Expr left = batch_.back() * width;
    batch_.resize(matrix_.batch().size());

    b_.loop("down", min(height, down - top), [&](Expr i) {
      b_.loop("across", min(width, across - left), [&](Expr j) {
        const Expr row = b_.bind("tile_row", top + i, down) * lanes_;
        const Expr column = b_.bind("tile_column", left + j, across) * lanes_;
        const Expr isWhole = both(lessEqual(row + lanes_, matrix_.rows()),
                                  isNarrow() ? 1 : lessEqual(column + lanes_, matrix_.columns()));
        b_.when(isWhole, [&] { moveTile(row, column, true); });
        b_.when(negate(isWhole), [&] { moveTile(row, column, false); });
      });
    });
  }

 private:
  /// Several of its rows fit a vector.
  bool isNarrow() const { return matrix_.columns().constant().value_or(lanes_) < lanes_; }

  void moveTile(Expr firstRow, Expr firstColumn, bool isWhole) {
    const Expr lane = kernel::lane(lanes_);
    const auto inside = [&](Expr index, Expr extent) { return isWhole ? 1 : less(index, extent); };
    const int64_t count = isNarrow() ? matrix_.columns().value() : lanes_;
    Vectors columns;
    for (int64_t i = 0; i < count; ++i) {
      const Expr column = isWhole ? firstColumn + i : min(firstColumn + i, matrix_.columns() - 1);
      const MaskedIndex at{matrix_.positionOf(batch_, firstRow + lane, column),
                           inside(firstRow + lane, matrix_.rows()), lanes_};
      columns.push_back(lowering_.reader.computeResults(lowering_.group.results, at).front());
    }
    const Vectors rows = isNarrow() ? interleave(columns) : transposeSquare(columns);
    for (int64_t i = 0; i < count; ++i) {
      const Expr row = firstRow + (isNarrow() ? floorDiv(i * lanes_ + lane, count) : i);
      const Expr column = isNarrow() ? mod(i * lanes_ + lane, count) : firstColumn + lane;
      const MaskedIndex at{matrix_.positionOf(batch_, row, column),
                           both(inside(row, matrix_.rows()), inside(column, matrix_.columns())),
                           lanes_};
      const kernel::Address address = lowering_.reader.addressOf(lowering_.group.results[0], at);
      b_.store(address, cast(rows[i], b_.array(address.array).dtype));
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  const Transposition& matrix_;
  int lanes_;
  Coordinates batch_;
};

KernelCandidates transposeCandidates(const KernelRequest& request, const CpuTarget& target) {
  const Group& group = request.group;
  if (!request.launch || group.anchor || group.results.size() != 1 ||
      group.results[0]->as<Stack>() || group.nodes.size() > kMostFusedNodes ||
      group.results[0]->rank() < 2) {
    return {};
  }
  Lowering lowering(*request.plan, *request.launch);
  const int lanes = tileSide(lowering, target);
  const size_t rank = group.results[0]->rank();
  if (upperBound(elementCount(group.results[0]->shape())) < 4 * lanes * lanes) return {};

  // The fallback's vectors would run along the innermost axis.
  int fewest = Transposition(lowering, rank - 1, rank - 1).scatteredLoads(2);
  KernelCandidates best;
  for (size_t columns = rank - 1; columns > 0 && fewest > 0; --columns) {
    // The most axes first, for the fewest tiles at an edge.
    for (size_t rows = 0; rows < columns; ++rows) {
      const Transposition matrix(lowering, rows, columns);
      if (upperBound(matrix.rows()) < lanes / 2 || matrix.rowAxes().back() == 1) continue;
      if (const int scattered = matrix.scatteredLoads(lanes); scattered < fewest) {
        fewest = scattered;
        best = {{.config = {{{"first_row_axis", {static_cast<int64_t>(rows)}},
                             {"first_column_axis", {static_cast<int64_t>(columns)}}}}}};
      }
    }
  }
  return best;
}

void lowerTranspose(Lowering& lowering, const Config& config, const CpuTarget& target) {
  const Transposition matrix(lowering, config["first_row_axis"], config["first_column_axis"]);
  TransposedTiles(lowering, matrix, tileSide(lowering, target)).build();
}

}  // namespace

const Template kTranspose{"transpose", transposeCandidates, lowerTranspose};

}  // namespace salicon::cpu
