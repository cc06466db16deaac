// Attention on tensor cores, with its scores only ever in registers.
//
// A block keeps its queries and walks the keys and values a tile at a time, with an online softmax.
// Each warp has some queries and a part of the tile's keys. A fragment of scores is laid out as the
// next matmul wants its weights. Where blocks would be few, several split the keys, and the last to
// finish merges their results.
#include <algorithm>
#include <numbers>

#include "backend/common/causality.h"
#include "backend/common/online_softmax.h"
#include "backend/cuda/kernels/attention_candidates.h"
#include "backend/cuda/kernels/attention_shape.h"
#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::ArrayId;
using kernel::Builder;
using kernel::Ref;
using kernel::Space;
using kernel::Vector;

/// The four threads of a quad hold one row of a fragment.
Vector reduceQuad(Opcode combiner, Vector value) {
  for (const int distance : {1, 2})
    value = kernel::compute(combiner, {value, shuffle(value, distance)});
  return value;
}

/// One of a thread's rows of a warp's accumulators. A sum covers only the thread's own elements:
/// the quad's are added once, after the last tile.
class FragmentRow : public Row {
 public:
  FragmentRow(const WarpAccumulators& tile, Expr row) : tile_(tile), row_(row) {}

  void map(Elementwise function) override {
    for (int64_t run = 0; run < tile_.ownRuns(); ++run) at(run) = function(at(run));
  }

  Vector reduce(Opcode combiner, const Elementwise& term) override {
    Vector own = reduceLanes(combiner, term(at(0)));
    for (int64_t run = 1; run < tile_.ownRuns(); ++run) {
      own = kernel::compute(combiner, {own, reduceLanes(combiner, term(at(run)))});
    }
    return combiner == Opcode::Add ? own : reduceQuad(combiner, own);
  }

 private:
  Ref at(int64_t run) const { return tile_.runAt(row_, run); }

  const WarpAccumulators& tile_;
  Expr row_;
};

class FlashAttention {
 public:
  FlashAttention(Lowering& lowering, const Tiling& tiling)
      : lowering_(lowering),
        b_(lowering.b),
        anchor_(lowering.group.anchor),
        op_(*anchor_->asComposite<Attention>()),
        shape_(anchor_),
        block_(tiling.block),
        warp_(tiling.registers),
        splits_(tiling.splits),
        keyWarps_(block_.n / warp_.n),
        threads_(partsIn(block_, warp_) * kWarpThreads),
        shared_(
            b_.declare("staged", Space::Shared, DType::U32, AttentionMemory(shape_, tiling).words)),
        memory_(shape_, tiling, shared_),
        queries_(lowering, memory_.queries, anchor_->operands[0], op_.operandType, threads_),
        keys_(lowering, memory_.keys, anchor_->operands[1], op_.operandType, threads_),
        values_(lowering, memory_.values, anchor_->operands[2], op_.operandType, threads_),
        softmax_([this](const Vector& shifted) { return exponential(shifted); }) {
    const Shape grid{shape_.heads(), ceilDiv(shape_.rows(), block_.m)};
    b_.launch(elementCount(grid) * splits_, threads_);
    const Coordinates task = unflatten(floorDiv(b_.task(), splits_), grid);
    share_ = mod(b_.task(), splits_);
    head_ = task[0];
    firstRow_ = task[1] * block_.m;
    const Expr warp = floorDiv(b_.thread(), kWarpThreads);
    warpRow_ = floorDiv(warp, keyWarps_) * warp_.m;
    keyWarp_ = mod(warp, keyWarps_);

    const Tile results{warp_.m, memory_.values.chunks * kFragmentColumns};
    scores_ = {&b_, b_.declare("scores", Space::Register, DType::F32, accumulatorsPerThread(warp_)),
               warp_, warp_.n >= 32 && !addsMask() ? 8 : 4};
    results_ = {&b_, filled("results", 0, accumulatorsPerThread(results)), results};
    rowMax_ = filled("row_max", kHidden, scores_.ownRows());
    rowSum_ = filled("row_sum", 0, scores_.ownRows());
  }

  void build() {
    const Expr lastQuery = shape_.ofRow(head_, firstRow_ + block_.m - 1, 0).end()[-2];
    const Expr allSteps = ceilDiv(keysSeenBy(anchor_, lastQuery), block_.n);
    const Expr stepsInAShare = ceilDiv(allSteps, splits_);
    const Expr first = share_ * stepsInAShare;
    const Expr steps = max(min(stepsInAShare, allSteps - first), 0);
    fetchQueries();
    b_.when(less(0, steps), [&] { fetchKeys(0, first); });
    waitForTiles();
    const ArrayId queries = loadQueries();
    b_.loop("step", steps, [&](Expr step) {
      b_.when(less(step + 1, steps), [&] { fetchKeys(step + 1, first + step + 1); });
      score(queries, step);
      applyMasks(bindTile(first + step) * block_.n + keyWarp_ * warp_.n);
      b_.unroll("row", scores_.ownRows(), [&](Expr row) { updateOnlineSoftmax(row); });
      addValues(step);
      waitForTiles();
    });
    // The queries may still be being read, if there was no step to end with a barrier.
    if (steps.bounds().min == 0) b_.barrier();
    shareResults();
    b_.barrier();
    if (splits_ > 1) return mergeBlocks();
    forEachRunOfResults(
        [&](Expr row, Expr columns) { write(row, columns, mergeWarps(row, columns)); });
  }

 private:
  int64_t slicesOfK() const { return memory_.queries.chunks / 2; }

  bool addsMask() const {
    return std::ranges::any_of(masksOf(anchor_),
                               [](Value mask) { return mask->dtype() != DType::Bool; });
  }

  ArrayId filled(const std::string& name, double value, int64_t size) {
    return declareFilled(b_, name, Scalar::of(DType::F32, value), size);
  }
  Ref rowMax(Expr row) const { return b_.vectorAt(rowMax_, row, 1); }
  Ref rowSum(Expr row) const { return b_.vectorAt(rowSum_, row, 1); }

  // Tiles.

  void fetchQueries() {
    const auto source = [&](Expr line, Expr k, int lanes) {
      const Expr row = firstRow_ + line;
      return MaskedIndex{positionIn(anchor_->operands[0], shape_.ofRow(head_, row, k)),
                         both(less(row, shape_.rows()), less(k, shape_.depth())), lanes};
    };
    queries_.fetch(0, source, {})();
  }

  /// The symbol's bounds are what prove that whole tiles need no mask.
  Expr bindTile(Expr tile) { return b_.bind("tile", tile, ceilDiv(shape_.keys(), block_.n)); }

  /// Keys and values are staged in the same order, which gives each thread runs of the masks.
  void fetchKeys(Expr step, Expr tile) {
    tile = bindTile(tile);
    const auto sourceOf = [&](size_t operand, Expr extent) {
      return [=, this](Expr line, Expr positions, int lanes) {
        const Expr key = tile * block_.n + columnStagedAt(line, scores_.run);
        return MaskedIndex{
            positionIn(anchor_->operands[operand], shape_.ofKey(head_, key, positions)),
            both(less(key, shape_.keys()), less(positions, extent)), lanes};
      };
    };
    keys_.fetch(step, sourceOf(1, shape_.depth()), {})();
    values_.fetch(step, sourceOf(2, shape_.width()), {})();
  }

  void waitForTiles() {
    b_.emit(kernel::AsyncCommit{});
    b_.emit(kernel::AsyncWait{0});
    b_.barrier();
  }

  Ref queryFragment(ArrayId queries, Expr i, Expr k) const {
    return b_.vectorAt(queries, i * slicesOfK() + k, 4);
  }

  ArrayId loadQueries() {
    const Shape fragments{scores_.rowFragments(), slicesOfK()};
    const int64_t count = elementCount(fragments).value();
    const ArrayId queries = b_.declare("queries", Space::Register, DType::U32, count * 4);
    b_.loopNest("i", fragments, count, [&](const Coordinates& at) {
      queryFragment(queries, at[0], at[1]) =
          queries_.leftFragment(0, warpRow_ + at[0] * kFragmentRows, at[1]);
    });
    return queries;
  }

  // One step.

  void score(ArrayId queries, Expr step) {
    b_.unroll("i", accumulatorsPerThread(warp_),
              [&](Expr i) { b_.vectorAt(scores_.array, i, 1) = 0; });
    b_.unroll("k", slicesOfK(), [&](Expr k) {
      b_.unroll("j", scores_.columnFragments() / 2, [&](Expr j) {
        const Vector keys = keys_.rightFragments(step, keyWarp_ * warp_.n + j * 16, k);
        b_.unroll("i", scores_.rowFragments(), [&](Expr i) {
          scores_.addProducts(op_.operandType, i, j, queryFragment(queries, i, k), keys);
        });
      });
    });
  }

  /// The scale waits for the exponential where the masks and the order of the scores allow it.
  bool scalesLate() const { return op_.cap == 0 && op_.scale > 0 && op_.masked == kHidden && !addsMask(); }

  /// Scaling after the row max is subtracted keeps a mask of the lowest float from overflowing.
  Vector exponential(const Vector& shifted) const {
    return exp2(shifted * (std::numbers::log2e * (scalesLate() ? op_.scale : 1)));
  }

  void applyMasks(Expr firstKey) {
    const auto forEachRun = [&](const std::function<void(const Ref&, Expr row, Expr keys)>& body) {
      const Shape runs{scores_.ownRows(), scores_.ownRuns()};
      b_.loopNest("i", runs, elementCount(runs).value(), [&](const Coordinates& at) {
        body(scores_.runAt(at[0], at[1]),
             firstRow_ + warpRow_ + WarpAccumulators::rowOf(b_.thread(), at[0]),
             firstKey + scores_.columnsOf(b_.thread(), at[1]));
      });
    };
    if (!scalesLate() || !masksOf(anchor_).empty()) {
      forEachRun([&](const Ref& scores, Expr row, Expr keys) {
        const Expr inside = both(less(row, shape_.rows()), less(keys, shape_.keys()));
        const MaskedIndex at{shape_.ofRow(head_, row, keys), inside, scores_.run};
        if (!scalesLate()) scores = scaleAndCap(op_, scores);
        for (Value mask : masksOf(anchor_))
          scores = applyMask(op_, scores, readBroadcast(lowering_, mask, at));
      });
    }
    b_.when(less(shape_.keys(), firstKey + warp_.n), [&] {
      forEachRun([&](const Ref& scores, Expr, Expr keys) {
        scores = select(less(keys, shape_.keys()), scores, kHidden);
      });
    });
  }

  void updateOnlineSoftmax(Expr row) {
    FragmentRow scores(scores_, row);
    const Vector rescale = softmax_.update(scores, rowMax(row), rowSum(row));
    b_.unroll("run", results_.ownRuns(), [&](Expr run) { results_.runAt(row, run) *= rescale; });
  }

  /// Two neighbouring fragments of weights, narrowed, are one left fragment.
  void addValues(Expr step) {
    b_.unroll("k", scores_.columnFragments() / 2, [&](Expr k) {
      std::vector<Vector> weights;
      for (int64_t i = 0; i < scores_.rowFragments(); ++i) {
        const Vector wide =
            kernel::join({scores_.fragment(i, k * 2), scores_.fragment(i, k * 2 + 1)});
        weights.push_back(reinterpret(cast(wide, op_.operandType), DType::U32));
      }
      b_.unroll("j", results_.columnFragments() / 2, [&](Expr j) {
        const Vector values =
            values_.transposedRightFragments(step, keyWarp_ * warp_.n + k * 16, j);
        for (int64_t i = 0; i < std::ssize(weights); ++i)
          results_.addProducts(op_.operandType, i, j, weights[i], values);
      });
    });
  }

  // The end.

  void shareResults() {
    const auto share = [&](Expr word, Expr mask, const Vector& value) {
      b_.store({shared_, word, mask}, reinterpret(value, DType::U32));
    };
    b_.unroll("row", results_.ownRows(), [&](Expr own) {
      const Expr row = keyWarp_ * block_.m + warpRow_ + WarpAccumulators::rowOf(b_.thread(), own);
      b_.unroll("run", results_.ownRuns(), [&](Expr run) {
        share(row * memory_.resultPitch + results_.columnsOf(b_.thread(), run), always(),
              results_.runAt(own, run));
      });
      const Expr isFirst = less(mod(b_.thread(), 4), 1);
      share(memory_.firstRowMax + row, isFirst, rowMax(own));
      share(memory_.firstRowSum + row, isFirst, reduceQuad(Opcode::Add, rowSum(own)));
    });
  }

  void forEachRunOfResults(const std::function<void(Expr row, Expr columns)>& body,
                           kernel::LoopKind kind = kernel::LoopKind::Unrolled) {
    const auto visit = [&](Expr, Expr row, Expr run) {
      b_.when(both(less(firstRow_ + row, shape_.rows()), less(run * kChunkWords, shape_.width())),
              [&] { body(row, run * kChunkWords + kernel::lane(kChunkWords)); });
    };
    dealToThreads(b_, threads_, block_.m, results_.tile.n / kChunkWords, visit, kind);
  }

  PartialAttention mergeWarps(Expr row, Expr columns) {
    const auto read = [&](Expr word, int lanes) {
      return reinterpret(b_.load({shared_, word}, lanes), DType::F32);
    };
    std::vector<PartialAttention> parts;
    for (int64_t warp = 0; warp < keyWarps_; ++warp) {
      const Expr line = warp * block_.m + row;
      parts.push_back({read(line * memory_.resultPitch + columns, kChunkWords),
                       read(memory_.firstRowMax + line, 1), read(memory_.firstRowSum + line, 1)});
    }
    return softmax_.merge(parts);
  }

  void mergeBlocks() {
    const ArrayId partials = lowering_.reader.workspaces().at(0);
    const ArrayId counters = lowering_.reader.workspaces().at(1);
    const Shape layout = partialResultsOf(anchor_, splits_).shape;
    const Expr statistics = layout.back() - kChunkWords + kernel::lane(2);
    const auto at = [&](Expr share, Expr row, Expr numbers) {
      const Coordinates position{share, head_ * shape_.rows() + firstRow_ + row, numbers};
      return Address{partials, flatten(position, layout)};
    };
    forEachRunOfResults([&](Expr row, Expr columns) {
      const PartialAttention part = mergeWarps(row, columns);
      b_.store(at(share_, row, columns), part.accumulators);
      b_.when(less(columns - kernel::lane(kChunkWords), 1), [&] {
        b_.store(at(share_, row, statistics), kernel::join({part.rowMax, part.rowSum}));
      });
    });

    const auto mergeShares = [&](Expr row, Expr columns) {
      std::vector<PartialAttention> parts;
      for (int share = 0; share < splits_; ++share) {
        const Vector pair = b_.load(at(share, row, statistics), 2);
        parts.push_back(
            {b_.load(at(share, row, columns), kChunkWords), extract(pair, 0), extract(pair, 1)});
      }
      write(row, columns, softmax_.merge(parts));
    };
    const Vector isLast = b_.arrive({counters, floorDiv(b_.task(), splits_)}, splits_);
    b_.when(b_.holds("last", isLast),
            [&] { forEachRunOfResults(mergeShares, kernel::LoopKind::Serial); });
  }

  void write(Expr row, Expr columns, const PartialAttention& part) {
    lowering_.writer.write(
        {shape_.ofRow(head_, firstRow_ + row, columns), less(columns, shape_.width()), kChunkWords},
        finishAttention(anchor_, part.accumulators, part.rowSum));
  }

  Lowering& lowering_;
  Builder& b_;
  Value anchor_;
  const Attention& op_;
  AttentionShape shape_;
  Tile block_;
  Tile warp_;
  int splits_;
  /// The warps that share out a tile's keys.
  int64_t keyWarps_;
  int threads_;
  ArrayId shared_;
  AttentionMemory memory_;
  StagedTile queries_;
  StagedTile keys_;
  StagedTile values_;
  OnlineSoftmax softmax_;
  Expr head_;
  Expr share_;
  Expr firstRow_;
  Expr warpRow_;
  Expr keyWarp_;
  WarpAccumulators scores_;
  WarpAccumulators results_;
  /// One for each of the thread's rows.
  ArrayId rowMax_;
  ArrayId rowSum_;
};

void lowerAttention(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  FlashAttention(lowering, Tiling::from(config)).build();
}

}  // namespace

const Template kAttention{"attention", attentionCandidates, lowerAttention};

}  // namespace salicon::cuda
