// Matrix products and implicit-GEMM convolutions on tensor cores.
//
// Tiles of both operands flow through a ring of shared-memory stages by `cp.async`, several steps
// ahead of the warps, which read fragments with `ldmatrix` and multiply them with `mma.sync`.
#include <algorithm>

#include "backend/cuda/block_tile.h"
#include "backend/cuda/schedules.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::ArrayId;
using kernel::Builder;
using kernel::Space;
using kernel::Vector;

/// One `mma.sync` adds a 16 x 16 fragment times a 16 x 8 one to four sums in each thread.
constexpr Tile kMma{16, 8, 16};
constexpr int kSumsPerMma = 4;
/// The 16-bit elements that one copy moves, which are also one row of a matrix for `ldmatrix`.
constexpr int kChunk = kVectorBytes / 2;
/// The columns of four fragments, of which each thread ends up with a chunk.
constexpr int64_t kColumnGroup = 32;
constexpr int64_t kMostStages = 4;

/// A thread's sums from four neighbouring fragments are columns 8f + 2q + {0, 1}, for fragment f
/// and its place q in a quad. Swapping f and q as the columns are staged makes them eight
/// neighbours, so the epilogue moves 16 bytes at a time with no trip through shared memory.
Expr columnStagedAt(Expr row) {
  const Coordinates digits = unflatten(mod(row, kColumnGroup), Shape{4, 4, 2});
  return floorDiv(row, kColumnGroup) * kColumnGroup + digits[1] * 8 + digits[0] * 2 + digits[2];
}

class TensorCores {
 public:
  explicit TensorCores(Lowering& lowering)
      : lowering_(lowering),
        b_(lowering.b),
        product_(lowering.group.anchor),
        factor_(lowering.group.anchor->as<Contract>()->factor),
        block_(product_.choice().block),
        warp_(product_.choice().registers),
        threads_(block_.rows / warp_.rows * (block_.columns / warp_.columns) * kWarpThreads),
        stages_(std::min(kMostStages, kSharedBytes / ((block_.rows + block_.columns) *
                                                      block_.depth * bytesOf(factor_)))),
        tile_(BlockTile::launch(b_, product_, threads_)),
        lhs_(b_.declare("lhs", Space::Shared, factor_, stages_ * block_.rows * block_.depth)),
        rhs_(b_.declare("rhs", Space::Shared, factor_, stages_ * block_.columns * block_.depth)),
        sums_(b_.declare("sums", Space::Register, DType::F32,
                         warp_.rows * warp_.columns / kWarpThreads)) {
    const Coordinates warp =
        unflatten(floorDiv(b_.thread(), kWarpThreads),
                  Shape{block_.rows / warp_.rows, block_.columns / warp_.columns});
    warpRow_ = warp[0] * warp_.rows;
    warpColumn_ = warp[1] * warp_.columns;
    member_ = mod(b_.thread(), kWarpThreads);
  }

  void build() {
    b_.unroll("i", b_.array(sums_).size,
              [&](Expr i) { b_.store({sums_, i}, b_.literal(Scalar::of(DType::F32, 0), 1)); });
    const Expr steps = ceilDiv(product_.depth(), block_.depth);
    const auto startStep = [&](Expr step) {
      b_.when(less(step, steps), [&] { stageOperands(step); });
      b_.emit(kernel::AsyncCommit{});  // Even an empty group, so that waits count alike.
    };
    b_.unroll("ahead", stages_ - 1, startStep);
    b_.loop("step", steps, [&](Expr step) {
      b_.emit(kernel::AsyncWait{static_cast<int>(stages_) - 2});
      // After this, the step's tiles are visible, and nobody still reads the stage to be refilled.
      b_.emit(kernel::Barrier{});
      startStep(step + stages_ - 1);
      b_.unroll("k", block_.depth / kMma.depth, [&](Expr k) { multiply(step, k); });
    });
    writeResults();
  }

 private:
  int64_t chunksPerRow() const { return block_.depth / kChunk; }

  /// Rows are 64 bytes, so two share the 32 banks. Rotating the chunks of each next pair by one
  /// puts the eight rows of a matrix in different banks.
  Expr stagedOffset(int64_t rows, Expr step, Expr row, Expr chunk) const {
    return (mod(step, stages_) * rows + row) * block_.depth +
           mod(chunk + floorDiv(row, 2), chunksPerRow()) * kChunk;
  }

  void stageOperands(Expr step) {
    const auto terms = [&](Expr chunk) {
      return step * block_.depth + chunk * kChunk + kernel::lane(kChunk);
    };
    dealToThreads(b_, threads_, block_.rows, chunksPerRow(), [&](Expr, Expr row, Expr chunk) {
      stage(product_.lhs(), product_.ofLhs(tile_.batch, tile_.firstRow + row, terms(chunk), kChunk),
            {lhs_, stagedOffset(block_.rows, step, row, chunk)});
    });
    dealToThreads(b_, threads_, block_.columns, chunksPerRow(), [&](Expr, Expr row, Expr chunk) {
      const Expr column = tile_.firstColumn + columnStagedAt(row);
      stage(product_.rhs(), product_.ofRhs(tile_.batch, terms(chunk), column, kChunk),
            {rhs_, stagedOffset(block_.columns, step, row, chunk)});
    });
  }

  /// A chunk that is converted, scattered or misaligned passes through registers instead.
  void stage(Value operand, const Selection& chunk, const Address& to) {
    const std::optional<Address> from = lowering_.reader.locate(operand, chunk);
    if (from && b_.array(from->array).dtype == factor_ && isAlignedRun(*from, kChunk, kChunk)) {
      const Expr first = from->offset - kernel::lane(kChunk);
      b_.emit(kernel::AsyncCopy{to, {from->array, first, from->mask}});
    } else {
      b_.store(Builder::run(to.array, to.offset, kChunk),
               b_.cast(lowering_.reader.readOr(operand, chunk, 0), factor_));
    }
  }

  Expr firstSum(Expr rowFragment, Expr columnFragment) const {
    return (rowFragment * (warp_.columns / kMma.columns) + columnFragment) * kSumsPerMma;
  }

  void multiply(Expr step, Expr k) {
    // One `ldmatrix` gives two fragments of the right operand, or one of the left.
    std::vector<Vector> rhs;
    for (int64_t column = 0; column < warp_.columns; column += 2 * kMma.columns) {
      const Expr row = warpColumn_ + column + floorDiv(member_, 16) * 8 + mod(member_, 8);
      const Expr chunk = k * 2 + mod(floorDiv(member_, 8), 2);
      const Vector pair = b_.loadMatrices({rhs_, stagedOffset(block_.columns, step, row, chunk)});
      rhs.insert(rhs.end(), {b_.extract(pair, 0, 2), b_.extract(pair, 2, 2)});
    }
    b_.unroll("i", warp_.rows / kMma.rows, [&](Expr i) {
      const Expr row = warpRow_ + i * kMma.rows + mod(member_, 16);
      const Expr chunk = k * 2 + floorDiv(member_, 16);
      const Vector lhs = b_.loadMatrices({lhs_, stagedOffset(block_.rows, step, row, chunk)});
      for (int64_t j = 0; j < std::ssize(rhs); ++j) {
        const Address sums = Builder::run(sums_, firstSum(i, j), kSumsPerMma);
        b_.store(sums, b_.matrixMultiply(factor_, lhs, rhs[j], b_.load(sums, kSumsPerMma)));
      }
    });
  }

  /// A thread has rows t / 4 and t / 4 + 8 of each fragment, and two sums in each.
  void writeResults() {
    const Expr lane = kernel::lane(kChunk);
    const Shape pieces{warp_.rows / kMma.rows, 2, warp_.columns / kColumnGroup};
    b_.loopNest("i", pieces, elementCount(pieces).value(), [&](const Coordinates& at) {
      const Expr row = warpRow_ + at[0] * kMma.rows + at[1] * 8 + floorDiv(member_, 4);
      const Expr column = warpColumn_ + at[2] * kColumnGroup + mod(member_, 4) * kChunk + lane;
      const Expr sum = firstSum(at[0], at[2] * 4 + floorDiv(lane, 2)) + at[1] * 2 + mod(lane, 2);
      lowering_.writer.write(
          product_.ofResult(tile_.batch, tile_.firstRow + row, tile_.firstColumn + column, kChunk),
          b_.load({sums_, sum}, kChunk));
    });
  }

  Lowering& lowering_;
  Builder& b_;
  MatrixProduct product_;
  DType factor_;
  Tile block_;
  Tile warp_;
  int threads_;
  int64_t stages_;
  BlockTile tile_;
  ArrayId lhs_;
  ArrayId rhs_;
  ArrayId sums_;
  Expr warpRow_;
  Expr warpColumn_;
  /// The thread's index in its warp.
  Expr member_;
};

}  // namespace

void lowerTensorCores(Lowering& lowering) { TensorCores(lowering).build(); }

}  // namespace salicon::cuda
