// Matmuls and implicit-GEMM convolutions in types of 32 and 64 bits.
//
// Each thread keeps a tile of results in registers and adds outer products to it from shared
// memory. The next step's operands are fetched into registers before the arithmetic and put in the
// other of two stages after it, so that the loads' latency is hidden and one barrier a step serves.
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/block_tile.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/staged_tile.h"
#include "backend/cuda/tile/tile_cost.h"

namespace salicon::cuda {
namespace {

using kernel::ArrayId;
using kernel::Builder;
using kernel::Space;
using kernel::Vector;

class RegisterTiles {
 public:
  RegisterTiles(Lowering& lowering, const Tiling& tiling, const CudaTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        block_(tiling.block),
        own_(tiling.registers),
        lanes_(kVectorBytes / bytesOf(matmul_.accumulator())),
        threads_(partsIn(block_, own_)),
        lhsPitch_(block_.m + lanes_),
        lhsLiesAlongRows_(liesAlongRows(lowering, matmul_, lanes_)),
        rhsLiesAlongK_(matmul_.rhsNeeds().panel.value().k > 1),
        rhsPitch_(block_.n + (rhsLiesAlongK_ ? lanes_ : 0)),
        tile_(lowering, matmul_, tiling, threads_, target),
        lhs_(b_.declare("lhs", Space::Shared, matmul_.accumulator(), 2 * block_.k * lhsPitch_)),
        rhs_(b_.declare("rhs", Space::Shared, matmul_.accumulator(), 2 * block_.k * rhsPitch_)),
        nextLhs_(declareShare("next_lhs", block_.m)),
        nextRhs_(declareShare("next_rhs", block_.n)),
        accumulators_(declareFilled(b_, "accumulators", Scalar::of(matmul_.accumulator(), 0),
                                    own_.m * own_.n)) {}

  void build() {
    const Expr steps = tile_.steps();
    fetch(0);
    stage(0);
    b_.loop("step", steps, [&](Expr step) {
      b_.barrier();
      b_.when(less(step + 1, steps), [&] { fetch(step + 1); });
      b_.unroll("k", block_.k, [&](Expr k) { multiply(stagedK(step, k)); });
      b_.when(less(step + 1, steps), [&] { stage(step + 1); });
    });
    tile_.finish(accumulators_, [&] { writeResults(); });
  }

 private:
  /// Registers for one thread's share of an operand's tile.
  ArrayId declareShare(const std::string& name, int64_t width) {
    const int64_t vectors = tilesIn(width * block_.k / lanes_, threads_);
    return b_.declare(name, Space::Register, matmul_.accumulator(), vectors * lanes_);
  }

  kernel::Ref vectorOf(ArrayId array, Expr index) const {
    return b_.vectorAt(array, index, lanes_);
  }
  Expr lanesOf(Expr vector) const { return vector * lanes_ + kernel::lane(lanes_); }

  Expr stagedK(Expr step, Expr k) const { return mod(step, 2) * block_.k + k; }

  // A thread's rows and columns come in vectors that lie a whole block of threads apart, so
  // that a warp's vector loads from shared memory touch each bank once.
  int64_t threadColumns() const { return block_.n / own_.n; }
  Expr firstOfRowRun(Expr run) const {
    return (run * (block_.m / own_.m) + floorDiv(b_.thread(), threadColumns())) * lanes_;
  }
  Expr columnsOfRun(Expr run) const {
    return lanesOf(run * threadColumns() + mod(b_.thread(), threadColumns()));
  }
  kernel::Ref accumulator(Expr row, Expr columnRun) const {
    return vectorOf(accumulators_, row * (own_.n / lanes_) + columnRun);
  }

  /// The lanes run along M or along K, whichever is contiguous in memory.
  void dealLhs(const std::function<void(Expr iteration, Expr row, Expr k)>& body) {
    if (lhsLiesAlongRows_) {
      dealToThreads(
          b_, threads_, block_.k, block_.m / lanes_,
          [&](Expr iteration, Expr k, Expr vector) { body(iteration, lanesOf(vector), k); });
    } else {
      dealToThreads(
          b_, threads_, block_.m, block_.k / lanes_,
          [&](Expr iteration, Expr row, Expr vector) { body(iteration, row, lanesOf(vector)); });
    }
  }
  void dealRhs(const std::function<void(Expr iteration, Expr k, Expr column)>& body) {
    if (rhsLiesAlongK_) {
      dealToThreads(b_, threads_, block_.n, block_.k / lanes_,
                    [&](Expr iteration, Expr column, Expr vector) {
                      body(iteration, lanesOf(vector), column);
                    });
    } else {
      dealToThreads(
          b_, threads_, block_.k, block_.n / lanes_,
          [&](Expr iteration, Expr k, Expr vector) { body(iteration, k, lanesOf(vector)); });
    }
  }

  void fetch(Expr step) {
    const Expr firstK = tile_.firstKOf(step);
    dealLhs([&](Expr iteration, Expr row, Expr k) {
      const MaskedIndex run =
          matmul_.ofLhs(tile_.batch(), tile_.firstRow() + row, firstK + k, lanes_);
      vectorOf(nextLhs_, iteration) = lowering_.reader.readOr(matmul_.lhs(), run, 0);
    });
    dealRhs([&](Expr iteration, Expr k, Expr column) {
      MaskedIndex run =
          matmul_.ofRhs(tile_.batch(), firstK + k, tile_.firstColumn() + column, lanes_);
      run.mask = less(firstK + k, matmul_.k());
      vectorOf(nextRhs_, iteration) = lowering_.reader.readOr(matmul_.rhs(), run, 0);
    });
  }

  /// Both are staged with K outermost, so that they are read along their vectors.
  void stage(Expr step) {
    dealLhs([&](Expr iteration, Expr row, Expr k) {
      b_.store({lhs_, stagedK(step, k) * lhsPitch_ + row}, vectorOf(nextLhs_, iteration));
    });
    dealRhs([&](Expr iteration, Expr k, Expr column) {
      b_.store({rhs_, stagedK(step, k) * rhsPitch_ + column}, vectorOf(nextRhs_, iteration));
    });
  }

  void multiply(Expr k) {
    const ArrayId column = b_.declare("column", Space::Register, matmul_.accumulator(), own_.m);
    b_.unroll("run", own_.m / lanes_, [&](Expr run) {
      vectorOf(column, run) =
          b_.load(Builder::run(lhs_, k * lhsPitch_ + firstOfRowRun(run), lanes_), lanes_);
    });
    b_.unroll("run", own_.n / lanes_, [&](Expr run) {
      const Vector rhs = b_.load({rhs_, k * rhsPitch_ + columnsOfRun(run)}, lanes_);
      b_.unroll("row", own_.m, [&](Expr row) {
        const Vector lhs = b_.load({column, row}, lanes_);
        accumulator(row, run) = fma(lhs, rhs, accumulator(row, run));
      });
    });
  }

  void writeResults() {
    const Shape pieces{own_.m / lanes_, lanes_, own_.n / lanes_};
    b_.loopNest("i", pieces, elementCount(pieces).value(), [&](const Coordinates& at) {
      const Expr row = tile_.firstRow() + firstOfRowRun(at[0]) + at[1];
      lowering_.writer.write(
          matmul_.ofResult(tile_.batch(), row, tile_.firstColumn() + columnsOfRun(at[2]), lanes_),
          accumulator(at[0] * lanes_ + at[1], at[2]));
    });
  }

  Lowering& lowering_;
  Builder& b_;
  Matmul matmul_;
  Tile block_;
  Tile own_;
  int lanes_;
  int threads_;
  /// Padded, so that the transposing stores of a warp fall in different banks.
  int64_t lhsPitch_;
  bool lhsLiesAlongRows_;
  bool rhsLiesAlongK_;
  int64_t rhsPitch_;
  BlockTile tile_;
  ArrayId lhs_;
  ArrayId rhs_;
  ArrayId nextLhs_;
  ArrayId nextRhs_;
  ArrayId accumulators_;
};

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

Demands registerTileDemands(const Tile& block, const Tile& own, int64_t bytes, const Rates& rates) {
  const int64_t threads = partsIn(block, own);
  const int64_t words = bytes / kWordBytes;
  // About half of a warp's reads of shared memory are broadcasts.
  return {.warps = threads / kWarpThreads,
          .registers = (own.m * own.n + 2 * (own.m + own.n)) * words + kOtherRegisters / 2,
          .elementBytes = bytes,
          .arithmeticCycles = rates.scalarCycles(block.m * block.n * block.k * words),
          .sharedBytesRead = threads * (own.m + own.n) * block.k * bytes / 2};
}

/// A decoder's weights have sectors of 32 bytes or more along K, which `matrix_vector` reads too.
int64_t panelDepth(const KernelRequest& request, const Matmul& matmul) {
  if (!request.decodes) return 1;
  return matmul.hasComputedWeights() ? 64 : matmul.rhs()->foldable ? 16 : 1;
}

KernelCandidates registerTilesCandidates(const KernelRequest& request, const CudaTarget& target) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || !fillsTiles(*matmul) || usesTensorCores(*matmul, target)) return {};
  const std::optional<Panel> shared =
      request.beside ? request.beside->needs.operand(1).panel : matmul->sharedPanel();
  TiledCandidates candidates(request, *matmul, target);
  for (Tiling tiling : kRegisterTilings) {
    if (shared && shared->n % tiling.block.n != 0) continue;
    tiling.stages = 2;
    const OperandNeeds rhs{
        .panel = shared.value_or(Panel{tiling.block.n, panelDepth(request, *matmul)}),
        .isComputed = matmul->hasComputedWeights()};
    const Demands demands = registerTileDemands(tiling.block, tiling.registers,
                                                bytesOf(matmul->accumulator()), candidates.rates());
    candidates.add(tiling, demands, {{{}, rhs}});
  }
  return std::move(candidates).take();
}

void lowerRegisterTiles(Lowering& lowering, const Config& config, const CudaTarget& target) {
  RegisterTiles(lowering, Tiling::from(config), target).build();
}

}  // namespace

const Template kRegisterTiles{"register_tiles", registerTilesCandidates, lowerRegisterTiles};

}  // namespace salicon::cuda
