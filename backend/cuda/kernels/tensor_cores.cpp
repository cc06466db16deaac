// Matmuls and implicit-GEMM convolutions on tensor cores.
//
// Tiles of both operands flow through a ring of shared-memory stages by `cp.async`, several steps
// ahead of the warps. A warp reads its next fragments with `ldmatrix` while it multiplies the last.
#include <algorithm>
#include <utility>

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

/// With more accumulators than this, a thread has no registers left for chunks to wait in.
constexpr int64_t kMaxAccumulatorsBesideChunks = 64;

class TensorCores {
 public:
  TensorCores(Lowering& lowering, const Tiling& tiling, const CudaTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        operandType_(matmul_.operandType()),
        block_(tiling.block),
        warp_(tiling.registers),
        stages_(tiling.stages),
        threads_(partsIn(block_, warp_) * kWarpThreads),
        route_{.copiesAsynchronously = target.archs.back() >= 80,
               .holds = accumulatorsPerThread(warp_) <= kMaxAccumulatorsBesideChunks},
        tile_(lowering, matmul_, tiling, threads_, target),
        writesThroughShared_(rowsAreMisaligned(lowering, matmul_, directRun())),
        shared_(b_.declare("staged", Space::Shared, DType::U32, sharedWords())),
        lhsLiesAlongRows_(liesAlongRows(lowering, matmul_, kVectorBytes / bytesOf(operandType_))),
        lhs_(lowering, lhsLayout(), matmul_.lhs(), operandType_, threads_),
        rhs_(lowering, {shared_, lhs_.layout().endWord(), stages_, block_.n, chunks()},
             matmul_.rhs(), matmul_.rhsType(), threads_),
        accumulators_{&b_,
                      declareFilled(b_, "accumulators", Scalar::of(matmul_.accumulator(), 0),
                                    accumulatorsPerThread(warp_)),
                      warp_, writesThroughShared_ ? kChunkWords : directRun()},
        lhsFragments_(b_.declare("left", Space::Register, DType::U32, warp_.m / 2)),
        rhsFragments_(b_.declare("right", Space::Register, DType::U32, warp_.n / 2)) {
    const Coordinates warp = unflatten(floorDiv(b_.thread(), kWarpThreads),
                                       Shape{block_.m / warp_.m, block_.n / warp_.n});
    warpDown_ = warp[0];
    warpColumn_ = warp[1] * warp_.n;
  }

  void build() {
    b_.unroll("ahead", std::max(stages_ - 1, 1), [&](Expr step) {
      b_.when(less(step, max(tile_.steps(), 1)), [&] { fetch(step)(); });
      b_.emit(kernel::AsyncCommit{});  // Even an empty group, so that waits count alike.
    });
    enter(0);
    b_.loop("step", tile_.steps(), [&](Expr step) { takeStep(step); });
    tile_.finish(accumulators_.array,
                 [&] { writesThroughShared_ ? writeThroughShared() : writeRuns(); });
  }

 private:
  int64_t chunks() const { return block_.k * bytesOf(operandType_) / kVectorBytes; }
  int64_t slabRows() const { return block_.m / warp_.m * kFragmentRows; }
  /// The two rows that eight threads write at once then take different halves of the banks.
  int64_t slabPitch() const { return block_.n + 16; }

  /// `ldmatrix` can transpose 16-bit elements, which are then staged as they lie.
  bool transposesLhs() const { return lhsLiesAlongRows_ && isNarrowFloat(operandType_); }

  StagedTile::Layout lhsLayout() const {
    if (!transposesLhs()) return {shared_, 0, stages_, block_.m, chunks()};
    return {shared_, 0, stages_, block_.k, block_.m * bytesOf(operandType_) / kVectorBytes};
  }

  int64_t sharedWords() const {
    return std::max(stages_ * (block_.m + block_.n) * chunks() * kChunkWords,
                    writesThroughShared_ ? slabRows() * slabPitch() : 0);
  }

  int directRun() const { return resultBytes(lowering_) < kWordBytes ? 8 : 4; }

  void whenStepExists(Expr step, const std::function<void()>& body) {
    b_.when(less(step, tile_.steps()), body);
  }

  /// Starts loading the step's tiles, and returns the function that commits them to shared memory.
  std::function<void()> fetch(Expr step) {
    const Expr firstK = tile_.firstKOf(step);
    const auto ofLhs = [&](Expr row, Expr k, int lanes) {
      if (transposesLhs()) std::swap(row, k);
      return matmul_.ofLhs(tile_.batch(), tile_.firstRow() + row, firstK + k, lanes);
    };
    StagedTile::Route lhsRoute = route_;
    lhsRoute.crossesLines = lhsLiesAlongRows_ && !transposesLhs();
    const auto ofRhs = [&](Expr line, Expr k, int lanes) {
      const Expr column = tile_.firstColumn() + columnStagedAt(line, accumulators_.run);
      return matmul_.ofPanels(tile_.batch(), firstK + k, column, lanes);
    };
    return [lhs = lhs_.fetch(step, ofLhs, lhsRoute), rhs = rhs_.fetch(step, ofRhs, route_)] {
      lhs();
      rhs();
    };
  }

  /// After the barrier, the step's tiles are visible, and nobody still reads the step before.
  void enter(Expr step) {
    b_.emit(kernel::AsyncWait{std::max(stages_ - 2, 0)});
    b_.barrier();
    loadFragments(step, 0);
  }

  void takeStep(Expr step) {
    const int64_t slices = chunks() / 2;
    const Expr ahead = step + std::max(stages_ - 1, 1);
    std::function<void()> commit = [] {};
    for (int64_t k = 0; k < slices; ++k) {
      if (k + 1 < slices) {
        loadFragments(step, k + 1);
      } else {
        whenStepExists(ahead, commit);
        whenStepExists(step + 1, [&] { enter(step + 1); });
      }
      if (k == 0) {
        whenStepExists(ahead, [&] { commit = fetch(ahead); });
        b_.emit(kernel::AsyncCommit{});
      }
      multiply(k);
    }
  }

  /// Four words, from one of two sets that the slices of a step alternate between.
  kernel::Ref fragmentAt(ArrayId fragments, int64_t k, Expr index) const {
    return b_.vectorAt(fragments, k % 2 * (b_.array(fragments).size / 8) + index, 4);
  }

  void loadFragments(Expr step, int64_t k) {
    b_.unroll("i", accumulators_.rowFragments(), [&](Expr i) {
      const Expr row = warpDown_ * warp_.m + i * kFragmentRows;
      fragmentAt(lhsFragments_, k, i) = transposesLhs() ? lhs_.transposedLeftFragment(step, row, k)
                                                        : lhs_.leftFragment(step, row, k);
    });
    b_.unroll("j", accumulators_.columnFragments() / 2, [&](Expr j) {
      fragmentAt(rhsFragments_, k, j) =
          rhs_.rightFragments(step, warpColumn_ + j * 2 * kFragmentColumns, k);
    });
  }

  void multiply(int64_t k) {
    b_.unroll("i", accumulators_.rowFragments(), [&](Expr i) {
      const Vector lhs = fragmentAt(lhsFragments_, k, i);
      b_.unroll("j", accumulators_.columnFragments() / 2, [&](Expr j) {
        accumulators_.addProducts(operandType_, i, j, lhs, fragmentAt(rhsFragments_, k, j));
      });
    });
  }

  MaskedIndex resultAt(Expr row, Expr columns, int lanes) const {
    return matmul_.ofResult(tile_.batch(), tile_.firstRow() + row, tile_.firstColumn() + columns,
                            lanes);
  }

  void writeRuns() {
    accumulators_.write(lowering_.writer, [&](Expr ownRow, Expr columns) {
      return resultAt(warpDown_ * warp_.m + WarpAccumulators::rowOf(b_.thread(), ownRow),
                      warpColumn_ + columns, accumulators_.run);
    });
  }

  /// Sends a fragment's height of each warp's accumulators at a time through shared memory, so that
  /// neighbouring threads can write neighbouring elements.
  void writeThroughShared() {
    b_.unroll("slab", accumulators_.rowFragments(), [&](Expr slab) {
      b_.barrier();
      const Shape runs{2, accumulators_.ownRuns()};
      b_.loopNest("i", runs, elementCount(runs).value(), [&](const Coordinates& at) {
        const Expr row = warpDown_ * kFragmentRows + WarpAccumulators::rowOf(b_.thread(), at[0]);
        const Vector run = accumulators_.runAt(slab * 2 + at[0], at[1]);
        b_.store({shared_,
                  row * slabPitch() + warpColumn_ + accumulators_.columnsOf(b_.thread(), at[1])},
                 reinterpret(run, DType::U32));
      });
      b_.barrier();
      const auto writeOne = [&](Expr, Expr row, Expr column) {
        const Vector word = b_.load({shared_, row * slabPitch() + column}, 1);
        const Expr down =
            floorDiv(row, kFragmentRows) * warp_.m + slab * kFragmentRows + mod(row, kFragmentRows);
        lowering_.writer.write(resultAt(down, column, 1), reinterpret(word, matmul_.accumulator()));
      };
      dealToThreads(b_, threads_, slabRows(), block_.n, writeOne, kernel::LoopKind::Serial);
    });
  }

  Lowering& lowering_;
  Builder& b_;
  Matmul matmul_;
  DType operandType_;
  Tile block_;
  Tile warp_;
  int stages_;
  int threads_;
  StagedTile::Route route_;
  BlockTile tile_;
  bool writesThroughShared_;
  ArrayId shared_;
  bool lhsLiesAlongRows_;
  StagedTile lhs_;
  StagedTile rhs_;
  WarpAccumulators accumulators_;
  ArrayId lhsFragments_;
  ArrayId rhsFragments_;
  /// The warp's place down the block's tile, and its first column there.
  Expr warpDown_;
  Expr warpColumn_;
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

Demands tensorCoreDemands(const Tile& block, const Tile& warp, int64_t bytes, const Rates& rates) {
  const int64_t line = block.k * bytes;
  const int64_t warps = partsIn(block, warp);
  return {.warps = warps,
          .registers = accumulatorsPerThread(warp) + (warp.m + warp.n) / 2 + kOtherRegisters,
          .elementBytes = bytes,
          .arithmeticCycles =
              rates.tensorCycles(block.m, block.n, line, /*usesWarpgroups=*/false, bytes == 1),
          .sharedBytesRead = warps * (warp.m + warp.n) * line};
}

KernelCandidates tensorCoresCandidates(const KernelRequest& request, const CudaTarget& target) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || !fillsTiles(*matmul) || !usesTensorCores(*matmul, target)) return {};
  const DType operandType = matmul->operandType();
  const int64_t bytes = bytesOf(operandType);
  const Needs needs = tensorCoreNeeds(*matmul);
  const bool isAsynchronous =
      typicalGpu(target).copiesAsynchronously() && !matmul->hasComputedWeights();
  TiledCandidates candidates(request, *matmul, target);
  for (Tiling tiling : kTensorCoreTilings) {
    for (const int64_t line : {kShortLine, kLongLine}) {
      // The largest tiles leave no registers for a long line's addresses, or for chunks in passing.
      if (accumulatorsPerThread(tiling.registers) > kMaxAccumulatorsBesideChunks &&
          (line == kLongLine || !isAsynchronous || operandType == DType::F32)) {
        continue;
      }
      tiling.block.k = line / bytes;
      if (tiling.block.k > tensorCorePanel(*matmul).k) continue;
      const Demands demands =
          tensorCoreDemands(tiling.block, tiling.registers, bytes, candidates.rates());
      for (const int stages : isAsynchronous ? std::vector{4, 3} : std::vector{2}) {
        tiling.stages = stages;
        candidates.add(tiling, demands, needs);
      }
    }
  }
  return std::move(candidates).take();
}

void lowerTensorCores(Lowering& lowering, const Config& config, const CudaTarget& target) {
  TensorCores(lowering, Tiling::from(config), target).build();
}

}  // namespace

const Template kTensorCores{"tensor_cores", tensorCoresCandidates, lowerTensorCores};

}  // namespace salicon::cuda
