// Matmuls and implicit-GEMM convolutions on Hopper's `wgmma`.
//
// A block stays on its multiprocessor and takes tile after tile. Its producer fills a ring of
// stages in shared memory, and runs on into the next tile while the consumers do this one's
// epilogue.
#include <algorithm>

#include "backend/cuda/hopper/operand_loader.h"
#include "backend/cuda/hopper/warpgroup_candidates.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/block_tile.h"
#include "backend/cuda/tile/rates.h"

namespace salicon::cuda {
namespace {

class WarpgroupTiles {
  using Item = TileScheduler::Item;

 public:
  WarpgroupTiles(Lowering& lowering, const WarpgroupTiling& tiling, const CudaTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        tiling_(tiling),
        roles_{.consumers = tiling.consumers(),
               .consumersInATeam = tiling.consumersInATeam(),
               .clusterBlocks = tiling.clusterBlocks},
        scheduler_(lowering, matmul_, tiling, roles_.threads(), ratesOf(target).cachedBytes()),
        writesThroughShared_(rowsAreMisaligned(lowering, matmul_, directRun())),
        accumulators_{&b_,
                      b_.declare("accumulators", kernel::Space::Register, matmul_.accumulator(),
                                 tiling.accumulators()),
                      {tiling.registers.m / kWarpgroupWarps, tiling.block.n},
                      writesThroughShared_ ? 2 : directRun()},
        lhs_(lhsLoader(lowering, matmul_, tiling)),
        rhs_(rhsLoader(lowering, matmul_, tiling, accumulators_.run, scheduler_.rank())),
        pipeline_(b_, "stage", tiling.stages,
                  {.producers = (copiedBytes() > 0 ? 1 : 0) + (fetches() ? kWarpgroupThreads : 0),
                   .consumerWarps = tiling.consumersInATeam() * kWarpgroupWarps,
                   .clusterBlocks = tiling.clusterBlocks}) {
    constexpr int kRegistersToCopy = 40;
    constexpr int kRegistersToFetch = 104;
    roles_.allThreadsProduce = fetches();
    if (tiling.starvesProducer())
      roles_.producerRegisters = fetches() ? kRegistersToFetch : kRegistersToCopy;
    if (tiling.teams > 1) order_.emplace(b_, "order", tiling.teams, kWarpgroupThreads);
  }

  void build() {
    b_.when(less(b_.thread(), 1), [&] {
      for (const OperandLoader* each : {&lhs_, &rhs_}) {
        if (each->copy)
          b_.emit(kernel::Intrinsic{.name = "prefetchTensorMap", .tensorMap = each->tensorMap});
      }
    });
    specialize(
        b_, roles_, [&] { scheduler_.forEachItem(0, 1, [&](const Item& item) { produce(item); }); },
        [&](Expr consumer) {
          const Expr team = floorDiv(consumer, roles_.consumersInATeam);
          const Expr firstRow = mod(consumer, roles_.consumersInATeam) * tiling_.registers.m;
          scheduler_.forEachItem(team, tiling_.teams,
                                 [&](const Item& item) { consume(item, team, firstRow); });
        });
  }

 private:
  /// Two words from each thread of a quad already fill a sector.
  int directRun() const { return resultBytes(lowering_) < kWordBytes ? 8 : 2; }
  bool fetches() const { return lhs_.fetch || rhs_.fetch; }
  int64_t copiedBytes() const {
    return (lhs_.copy ? lhs_.ring.stageBytes() : 0) + (rhs_.copy ? rhs_.ring.stageBytes() : 0);
  }

  void produce(const Item& item) {
    b_.loop(
        "step", item.steps,
        [&](Expr index) {
          const OperandLoader::Step step{item, item.position + index,
                                         scheduler_.firstKOf(item, index)};
          pipeline_.acquire(step.position);
          const Expr startsCopies = fetches() ? less(b_.thread(), 1) : always();
          b_.when(copiedBytes() > 0 ? startsCopies : 0, [&] {
            const kernel::Address barrier = pipeline_.expect(step.position, copiedBytes());
            for (const OperandLoader* each : {&lhs_, &rhs_}) {
              if (each->copy) each->copy(step, barrier);
            }
          });
          for (const OperandLoader* each : {&lhs_, &rhs_}) {
            if (each->fetch) each->fetch(step)();
          }
          if (fetches()) pipeline_.commit(step.position);
        },
        kernel::LoopKind::Rolled);
  }

  /// `firstRow` is the warpgroup's, within the block's tile.
  void consume(const Item& item, Expr team, Expr firstRow) {
    // A stage's barrier tells only the parity of its phase, so a team may not run laps ahead.
    if (order_) order_->wait(team, floorDiv(item.index + 1, 2));
    tiling_.promotesSums ? sumEachStep(item, team, firstRow) : sumAllSteps(item, team, firstRow);

    const Expr warp = mod(floorDiv(b_.thread(), kWarpThreads), kWarpgroupWarps);
    const Expr warpRow = item.firstRow + firstRow + warp * kFragmentRows;
    scheduler_.finish(item, accumulators_.array, roles_.consumersInATeam * kWarpgroupThreads, [&] {
      writesThroughShared_ ? writeThroughShared(item, team, warpRow) : writeRuns(item, warpRow);
    });
  }

  /// A step's stage is released once the next step's `wgmma` have started.
  void sumAllSteps(const Item& item, Expr team, Expr firstRow) {
    const auto before = [&](Expr step) { return item.position + step + 2 * tiling_.stages - 1; };
    b_.loop(
        "step", item.steps,
        [&](Expr step) {
          multiply(item.position + step, firstRow, accumulators_.array, less(0, step));
          awaitMultiplying(b_, 1);
          b_.when(less(0, step), [&] { pipeline_.release(before(step)); });
        },
        kernel::LoopKind::Rolled);
    if (order_) order_->arrive(1 - team);
    awaitMultiplying(b_, 0, {accumulators_.array});
    pipeline_.release(before(item.steps));
  }

  void sumEachStep(const Item& item, Expr team, Expr firstRow) {
    const int64_t count = tiling_.accumulators();
    const kernel::ArrayId sums = b_.declare("sums", kernel::Space::Register, DType::F32, count);
    const auto total = [&](Expr i) { return b_.vectorAt(accumulators_.array, i, 1); };
    b_.unroll("i", count, [&](Expr i) { total(i) = b_.literal(Scalar::of(DType::F32, 0), 1); });
    b_.loop(
        "step", item.steps,
        [&](Expr step) {
          multiply(item.position + step, firstRow, sums, 0);
          awaitMultiplying(b_, 0, {sums});
          pipeline_.release(item.position + step);
          b_.unroll("i", count, [&](Expr i) { total(i) += b_.vectorAt(sums, i, 1); });
          pinRegisters(b_, accumulators_.array);
        },
        kernel::LoopKind::Rolled);
    if (order_) order_->arrive(1 - team);
  }

  /// Waits for a stage, and starts multiplying it.
  void multiply(Expr position, Expr firstRow, kernel::ArrayId sums, Expr accumulates) {
    pipeline_.wait(position);
    if (fetches()) b_.emit(kernel::Intrinsic{"fenceAsyncProxy"});
    const int64_t termsInASlice = kFragmentBytes / bytesOf(matmul_.operandType());
    const kernel::Vector lhs =
        lhs_.isTransposed ? lhs_.ring.describe(position, 0, floorDiv(firstRow, kWarpgroupRows))
                          : lhs_.ring.describe(position, firstRow);
    const kernel::Vector rhs = rhs_.ring.describe(position, 0);
    startMultiplying(b_, [&] {
      for (int64_t k = 0; k < tiling_.block.k / termsInASlice; ++k) {
        const kernel::Vector right = rhs_.ring.advance(rhs, 0, k * kFragmentBytes);
        for (int64_t i = 0; i < accumulators_.rowFragments(); ++i) {
          const kernel::Vector left =
              lhs_.isTransposed
                  ? lhs_.ring.advance(lhs, k * termsInASlice, i * lhs_.ring.swizzleBytes())
                  : lhs_.ring.advance(lhs, i * kWarpgroupRows, k * kFragmentBytes);
          b_.emit(kernel::WarpgroupMultiply{.address = {sums, i * tiling_.block.n / 2},
                                            .n = static_cast<int>(tiling_.block.n),
                                            .lhsType = matmul_.lhsType(),
                                            .rhsType = matmul_.rhsType(),
                                            .transposesLhs = lhs_.isTransposed,
                                            .accumulates = k > 0 ? always() : accumulates},
                  {left, right});
        }
      }
    });
  }

  void writeRuns(const Item& item, Expr warpRow) {
    accumulators_.write(lowering_.writer, [&](Expr ownRow, Expr columns) {
      const Expr row = floorDiv(ownRow, 2) * kWarpgroupRows +
                       WarpAccumulators::rowOf(b_.thread(), mod(ownRow, 2));
      return matmul_.ofResult(item.batch, warpRow + row, item.firstColumn + columns,
                              accumulators_.run);
    });
  }

  /// Each warp sends 16 rows of 32 columns at a time through a slab of its own, so that
  /// neighbouring threads can write neighbouring elements.
  void writeThroughShared(const Item& item, Expr team, Expr warpRow) {
    constexpr int kRunsInASlab = kWarpThreads / kFragmentColumns;
    constexpr int kRowsTogether = 4;
    const kernel::ArrayId slabs =
        b_.declare("slabs", kernel::Space::Shared, matmul_.accumulator(),
                   int64_t{roles_.consumers} * kWarpgroupWarps * kFragmentRows * kSlabPitch);
    const Expr warp = team * kWarpgroupWarps + floorDiv(b_.thread(), kWarpThreads);
    const Expr lane = mod(b_.thread(), kWarpThreads);
    const auto place = [&](Expr row, Expr column) -> kernel::Address {
      return {slabs, (warp * kFragmentRows + row) * kSlabPitch + column};
    };
    const Shape pieces{accumulators_.rowFragments(), tiling_.block.n / kWarpThreads};
    b_.loopNest("slab", pieces, elementCount(pieces).value(), [&](const Coordinates& slab) {
      b_.emit(kernel::Intrinsic{"syncWarp"});
      b_.loopNest("i", {2, kRunsInASlab}, 2 * kRunsInASlab, [&](const Coordinates& at) {
        b_.store(place(WarpAccumulators::rowOf(lane, at[0]), accumulators_.columnsOf(lane, at[1])),
                 accumulators_.runAt(slab[0] * 2 + at[0], slab[1] * kRunsInASlab + at[1]));
      });
      b_.emit(kernel::Intrinsic{"syncWarp"});
      b_.loop("rows", kFragmentRows / kRowsTogether, [&](Expr rows) {
        std::vector<std::function<void()>> stores;
        for (int i = 0; i < kRowsTogether; ++i) {
          const Expr row = rows * kRowsTogether + i;
          stores.push_back(lowering_.writer.compute(
              matmul_.ofResult(item.batch, warpRow + slab[0] * kWarpgroupRows + row,
                               item.firstColumn + slab[1] * kWarpThreads + lane, 1),
              b_.load(place(row, lane), 1)));
        }
        for (const auto& store : stores) store();
      });
    });
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Matmul matmul_;
  WarpgroupTiling tiling_;
  Roles roles_;
  TileScheduler scheduler_;
  bool writesThroughShared_;
  /// A warp's: 16 rows of each 64.
  WarpAccumulators accumulators_;
  OperandLoader lhs_;
  OperandLoader rhs_;
  Pipeline pipeline_;
  /// With two teams, a barrier for each, at which the other arrives when it has had its stages.
  std::optional<Mbarriers> order_;
};

void lowerWarpgroupTiles(Lowering& lowering, const Config& config, const CudaTarget& target) {
  WarpgroupTiles(lowering, WarpgroupTiling::from(config), target).build();
}

}  // namespace

const Template kWarpgroupTiles{"warpgroup_tiles", wholeTileCandidates, lowerWarpgroupTiles};
const Template kWarpgroupStream{"warpgroup_stream", streamCandidates, lowerWarpgroupTiles};

}  // namespace salicon::cuda
