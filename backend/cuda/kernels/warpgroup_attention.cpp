// Attention on Hopper's `wgmma`, scheduled as FlashAttention-3 is.
//
// A block stays on its multiprocessor and takes one tile of queries after another. Its producer
// fills rings of queries, keys and values, and runs on into the next tile during this one's end.
// Each consumer has 64 of the queries. The tensor cores stay busy through the softmax in two ways:
// a consumer starts a step's scores together with the values of the step before, and so does the
// softmax while those are added, and the consumers take turns to start their matmuls.
#include "backend/cuda/attention/head_loader.h"
#include "backend/cuda/attention/tile_softmax.h"
#include "backend/cuda/attention/warpgroup_tilings.h"
#include "backend/cuda/hopper/warpgroup_tiling.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/block_tile.h"

namespace salicon::cuda {
namespace {

class WarpgroupAttention {
  using Vector = kernel::Vector;

  /// A tile of queries, and the tiles of keys that it takes: at least one.
  struct Work {
    QueryTile tile;
    Expr firstStep;
    Expr steps;
    /// In the ring of the queries, and of its first step in the other two.
    Expr queryPosition;
    Expr position;
  };

 public:
  WarpgroupAttention(Lowering& lowering, const WarpgroupAttentionTiling& tiling,
                     const CudaTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        target_(target),
        shape_(lowering.group.anchor, /*packsGroups=*/false),
        tiling_(tiling),
        roles_{.consumers = tiling.consumers()},
        blocks_(launch()),
        queries_(loader(0, "queries", tiling.queryStages, tiling.block.m)),
        keys_(loader(1, "keys", tiling.stages, tiling.block.n)),
        values_(loader(2, "values", tiling.stages, tiling.block.n)),
        scores_(declare("scores", tiling.block.n)),
        results_(declare("results", swizzledColumns(shape_.width()))),
        weights_(b_.declare("weights", kernel::Space::Register, DType::U32, tiling.block.n / 4)) {
    roles_.allThreadsProduce = !queries_.isBox() || !keys_.isBox() || !values_.isBox();
    if (roles_.consumers == 1) return;
    // Finding its tiles at an open shape takes registers too, where two consumers can spare them.
    constexpr int64_t kModestTiles = 168;
    const bool isBusy = roles_.consumers == 2 && !shape_.tileCount(tiling.block.m).isConstant() &&
                        tiling.block.n + results_.tile.n / 2 <= kModestTiles;
    roles_.producerRegisters =
        producerRegisters(roles_.consumers, roles_.allThreadsProduce || isBusy);
    turns_.emplace(b_, "turn", roles_.consumers, kWarpgroupWarps);
  }

  void build() {
    b_.when(less(b_.thread(), 1), [&] {
      for (const HeadLoader* each : {&queries_, &keys_, &values_}) each->prefetchTensorMap();
    });
    specialize(
        b_, roles_, [&] { forEachTile([&](const Work& work) { produce(work); }); },
        [&](Expr consumer) {
          consumer_ = consumer;
          forEachTile([&](const Work& work) { consume(work); });
        });
  }

 private:
  /// Returns the number of blocks.
  Expr launch() {
    const Expr tiles = shape_.tileCount(tiling_.block.m);
    b_.launchPersistent(tiles, roles_.threads(), kMostPersistentBlocks, 1);
    const Vector last = b_.define(kernel::Intrinsic{"lastBlock"}, {}, DType::I32, 1);
    return b_.bind("finalBlock", last, min(tiles, kMostPersistentBlocks)) + 1;
  }

  HeadLoader loader(size_t operand, const std::string& name, int stages, int64_t lines) const {
    return {lowering_, shape_, shape_.node()->operands[operand],  name,
            stages,    lines,  roles_.consumers * kWarpgroupWarps};
  }

  WarpAccumulators declare(const std::string& name, int64_t columns) const {
    const Tile warp{kFragmentRows, columns};
    return {&b_, b_.declare(name, kernel::Space::Register, DType::F32, accumulatorsPerThread(warp)),
            warp};
  }

  /// The tiles are dealt to the blocks forwards and then backwards, which evens out their lengths.
  void forEachTile(const std::function<void(const Work&)>& body) {
    const Expr tiles = shape_.tileCount(tiling_.block.m);
    const Expr allSteps = ceilDiv(shape_.keys(), tiling_.block.n);
    // The barriers' phases repeat after two laps of a ring.
    const int period = 2 * tiling_.stages;
    const kernel::Ref position = b_.variable("position", b_.literal(Scalar::of(DType::I32, 0), 1));
    b_.loop("lap", ceilDiv(tiles, blocks_), [&](Expr lap) {
      const Expr place = b_.task() + mod(lap, 2) * (blocks_ - 1 - 2 * b_.task());
      b_.when(less(lap * blocks_ + place, tiles), [&] {
        const Expr index = b_.bind("tile", lap * blocks_ + place, tiles);
        Work work{.tile = shape_.tileAt(b_, index, tiling_.block.m, target_), .queryPosition = lap};
        const IndexRange seen = shape_.keyTilesOf(work.tile, tiling_.block.n);
        work.firstStep = b_.bind("firstStep", min(seen.first, allSteps - 1), allSteps);
        work.steps = b_.bind("lastStep", max(seen.end - seen.first - 1, 0), allSteps) + 1;
        work.position = b_.bind("firstPosition", position.load(), period);
        body(work);
        position = cast(b_.index(mod(work.position + work.steps, period), 1), DType::I32);
      });
    });
  }

  /// The symbol's bounds are what prove that whole tiles need no mask.
  Expr firstKeyOf(const Work& work, Expr step) {
    const int64_t keys = tiling_.block.n;
    return b_.bind("keyTile", work.firstStep + step, ceilDiv(shape_.keys(), keys)) * keys;
  }

  /// In the order that the consumers want them: a step's keys before the values of the one before.
  void produce(const Work& work) {
    const Expr head = work.tile.head;
    queries_.load(work.queryPosition, head, work.tile.firstRow, roles_.allThreadsProduce);
    const auto load = [&](const HeadLoader& loader, Expr step) {
      b_.when(both(lessEqual(0, step), less(step, work.steps)), [&] {
        const Expr own = b_.bind("loaded", step, work.steps);
        loader.load(work.position + own, head, firstKeyOf(work, own), roles_.allThreadsProduce);
      });
    };
    b_.loop("step", work.steps + 1, [&](Expr step) {
      load(keys_, step);
      load(values_, step - 1);
    });
  }

  void consume(const Work& work) {
    const ThreadTile results = threadTileOf(results_);
    TileSoftmax softmax(lowering_, shape_, work.tile, threadTileOf(scores_));
    queries_.wait(work.queryPosition);
    keys_.wait(work.position);
    takeTurn(work.position, [&] { startScores(work, 0); });
    awaitMultiplying(b_, 0, {scores_.array});
    keys_.release(work.position);
    softmax.update(firstKeyOf(work, 0), tiling_.block.n);
    narrowWeights();
    results.clear(b_);
    values_.wait(work.position);

    b_.loop("step", work.steps - 1, [&](Expr earlier) {
      const Expr step = earlier + 1;
      keys_.wait(work.position + step);
      takeTurn(work.position + step, [&] {
        startScores(work, step);
        startValues(work, earlier);
      });
      awaitMultiplying(b_, 1, {scores_.array});
      keys_.release(work.position + step);
      const Vector factors = softmax.update(firstKeyOf(work, step), tiling_.block.n);
      // ptxas moves a wait for `wgmma` to the start of its basic block. The loop that waits for the
      // next values ends the softmax's block, and so keeps it beside the matmul.
      pinRegisters(b_, scores_.array);
      values_.wait(work.position + step);
      awaitMultiplying(b_, 0, {results_.array, weights_, scores_.array});
      values_.release(work.position + earlier);
      narrowWeights();
      softmax.rescale(results, factors);
    });

    queries_.release(work.queryPosition);
    startValues(work, work.steps - 1);
    const Vector rowSum = softmax.rowSum();
    awaitMultiplying(b_, 0, {results_.array, weights_});
    values_.release(work.position + work.steps - 1);
    for (int row = 0; row < results.rows; ++row)
      write(work.tile, softmax, results, row, extract(rowSum, row));
  }

  ThreadTile threadTileOf(const WarpAccumulators& warp) const {
    return fragmentTile(
        warp, consumer_ * kWarpgroupRows + floorDiv(b_.thread(), kWarpThreads) * kFragmentRows, 0);
  }

  /// The consumers start a step's matmuls in their order, so that each does its softmax while the
  /// tensor cores work for another.
  void takeTurn(Expr position, const std::function<void()>& start) {
    if (!turns_) return start();
    turns_->wait(consumer_, position + min(consumer_, 1));
    start();
    b_.when(less(mod(b_.thread(), kWarpThreads), 1),
            [&] { turns_->arrive(mod(consumer_ + 1, roles_.consumers)); });
  }

  void startScores(const Work& work, Expr step) {
    const DType type = shape_.op().operandType;
    const Vector queries = queries_.ring().describe(work.queryPosition, consumer_ * kWarpgroupRows);
    const Vector keys = keys_.ring().describe(work.position + step, 0);
    startMultiplying(b_, [&] {
      for (int64_t bytes = 0; bytes < shape_.depth() * bytesOf(type); bytes += kFragmentBytes) {
        b_.emit(kernel::WarpgroupMultiply{.address = {scores_.array, 0},
                                          .n = static_cast<int>(scores_.tile.n),
                                          .lhsType = type,
                                          .rhsType = type,
                                          .accumulates = less(0, bytes)},
                {queries_.ring().advance(queries, 0, bytes), keys_.ring().advance(keys, 0, bytes)});
      }
    });
  }

  /// Two neighbouring fragments of weights, narrowed, are one left fragment.
  void narrowWeights() {
    b_.unroll("k", scores_.columnFragments() / 2, [&](Expr k) {
      const Vector wide = b_.vectorAt(scores_.array, k, 2 * kFragmentAccumulators);
      b_.vectorAt(weights_, k, 4) = reinterpret(cast(wide, shape_.op().operandType), DType::U32);
    });
  }

  /// The lines of the values are keys, so `wgmma` reads them transposed.
  void startValues(const Work& work, Expr step) {
    constexpr int64_t kKeysInASlice = 16;
    const DType type = shape_.op().operandType;
    const Vector values = values_.ring().describe(work.position + step, 0);
    pinRegisters(b_, weights_);
    pinRegisters(b_, results_.array);
    startMultiplying(b_, [&] {
      for (int64_t k = 0; k < tiling_.block.n / kKeysInASlice; ++k) {
        b_.emit(kernel::WarpgroupMultiply{.address = {results_.array, 0},
                                          .n = static_cast<int>(results_.tile.n),
                                          .lhsType = type,
                                          .rhsType = type,
                                          .transposesRhs = true},
                {b_.vectorAt(weights_, k, 4).load(),
                 values_.ring().advance(values, k * kKeysInASlice, 0)});
      }
    });
  }

  /// A quad's eight columns fill a sector only with results of four bytes. For narrower ones,
  /// neighbouring threads swap runs, so that each has four columns and the quad sixteen.
  void write(const QueryTile& tile, const TileSoftmax& softmax, const ThreadTile& results, int own,
             const Vector& rowSum) {
    const Expr row = results.rowOf(own);
    const Expr isOdd = less(0, mod(b_.thread(), 2));
    const int runs = resultBytes(lowering_) < kWordBytes ? 2 : 1;
    const Vector rowMax = extract(softmax.rowMax(), own);
    b_.unroll("run", tilesIn(shape_.width(), int64_t{runs} * kFragmentColumns), [&](Expr i) {
      Vector sums = results.at(own, i * runs);
      Expr columns = results.columnsOf(i);
      if (runs == 2) {
        const Vector next = results.at(own, i * 2 + 1);
        const Vector other = shuffle(select(isOdd, sums, next), 1);
        const Vector low = select(isOdd, other, sums);
        sums = kernel::join({low, select(isOdd, next, other)});
        columns = (i * 2 + mod(b_.thread(), 2)) * kFragmentColumns +
                  mod(floorDiv(b_.thread(), 2), 2) * 4 + kernel::lane(4);
      }
      const Expr inside =
          both(less(tile.firstRow + row, shape_.rows()), less(columns, shape_.width()));
      lowering_.writer.write(
          {shape_.ofRow(tile.head, tile.firstRow + row, columns), inside, sums.lanes},
          softmax.finish(row, {sums, rowMax, rowSum}));
    });
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  const CudaTarget& target_;
  AttentionShape shape_;
  WarpgroupAttentionTiling tiling_;
  Roles roles_;
  Expr blocks_;
  HeadLoader queries_;
  HeadLoader keys_;
  HeadLoader values_;
  /// A warp's 16 rows.
  WarpAccumulators scores_;
  WarpAccumulators results_;
  /// Those of the step before, as left fragments.
  kernel::ArrayId weights_;
  /// A barrier for each consumer, at which the one before it arrives when it has had its turn.
  std::optional<Mbarriers> turns_;
  Expr consumer_;
};

void lowerWarpgroupAttention(Lowering& lowering, const Config& config, const CudaTarget& target) {
  WarpgroupAttention(lowering, WarpgroupAttentionTiling::from(config), target).build();
}

}  // namespace

const Template kWarpgroupAttention{"warpgroup_attention", warpgroupAttentionCandidates,
                                   lowerWarpgroupAttention};

}  // namespace salicon::cuda
