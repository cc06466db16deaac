// Attention on tensor cores, with its scores only ever in registers.
//
// A block keeps its queries and walks the keys and values a tile at a time. Each warp has some
// queries and a part of the tile's keys. It keeps each query's highest score so far, and rescales
// its sums as that rises. A score's fragment is laid out as the next matmul wants its weights.
// Where blocks would be few, several share out the keys, and the last to finish joins their sums.
#include <algorithm>
#include <numbers>

#include "backend/common/attention_operands.h"
#include "backend/cuda/kernels/attention_shape.h"
#include "backend/cuda/kernels/causality.h"
#include "backend/cuda/tile/per_thread.h"
#include "ir/plan/partial_sums.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::ArrayId;
using kernel::Builder;
using kernel::Space;
using kernel::Vector;

class FlashAttention {
 public:
  explicit FlashAttention(Lowering& lowering)
      : lowering_(lowering),
        b_(lowering.b),
        anchor_(lowering.group.anchor),
        op_(*anchor_->asComposite<Attention>()),
        shape_(anchor_),
        block_(op_.config.block),
        warp_(op_.config.registers),
        keyWarps_(block_.n / warp_.n),
        threads_(partsIn(block_, warp_) * kWarpThreads),
        shared_(b_.declare("staged", Space::Shared, DType::U32,
                           AttentionMemory(shape_, op_.config).words)),
        memory_(shape_, op_.config, shared_),
        queries_(lowering, memory_.queries, anchor_->operands[0], op_.operandType, threads_),
        keys_(lowering, memory_.keys, anchor_->operands[1], op_.operandType, threads_),
        values_(lowering, memory_.values, anchor_->operands[2], op_.operandType, threads_) {
    const Shape grid{shape_.heads(), ceilDiv(shape_.rows(), block_.m)};
    b_.launch(elementCount(grid) * op_.config.splits, threads_);
    const Coordinates task = unflatten(floorDiv(b_.task(), op_.config.splits), grid);
    share_ = mod(b_.task(), op_.config.splits);
    head_ = task[0];
    firstRow_ = task[1] * block_.m;
    const Expr warp = floorDiv(b_.thread(), kWarpThreads);
    warpRow_ = floorDiv(warp, keyWarps_) * warp_.m;
    keyWarp_ = mod(warp, keyWarps_);

    const Tile results{warp_.m, memory_.values.chunks * kFragmentColumns};
    scores_ = {b_.declare("scores", Space::Register, DType::F32, sumsPerThread(warp_)), warp_,
               warp_.n >= 32 && !addsMask() ? 8 : 4};
    results_ = {filled("results", 0, sumsPerThread(results)), results};
    rowMax_ = filled("row_max", kHidden, scores_.ownRows());
    rowSum_ = filled("row_sum", 0, scores_.ownRows());
  }

  void build() {
    const Expr lastQuery = shape_.ofRow(head_, firstRow_ + block_.m - 1, 0).end()[-2];
    const Expr allSteps = ceilDiv(keysSeenBy(anchor_, lastQuery), block_.n);
    const Expr stepsInAShare = ceilDiv(allSteps, op_.config.splits);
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
    if (steps.bounds().min == 0) b_.emit(kernel::Barrier{});
    shareResults();
    b_.emit(kernel::Barrier{});
    if (op_.config.splits > 1) return joinBlocks();
    forEachRunOfResults(
        [&](Expr row, Expr columns) { write(row, columns, joinWarps(row, columns)); });
  }

 private:
  int64_t depthSlices() const { return memory_.queries.chunks / 2; }

  bool addsMask() const {
    return std::ranges::any_of(masksOf(anchor_),
                               [](Value mask) { return mask->dtype() != DType::Bool; });
  }

  ArrayId filled(const std::string& name, double value, int64_t size) {
    return declareFilled(b_, name, Scalar::of(DType::F32, value), size);
  }
  Vector literal(double value, int lanes = 1) {
    return b_.literal(Scalar::of(DType::F32, value), lanes);
  }
  Vector repeat(Vector scalar, int lanes) { return b_.join(std::vector(lanes, scalar)); }

  void update(const Address& address, int lanes, const std::function<Vector(Vector)>& change) {
    b_.store(address, change(b_.load(address, lanes)));
  }

  // Tiles.

  void fetchQueries() {
    const auto source = [&](Expr line, Expr terms, int lanes) {
      const Expr row = firstRow_ + line;
      return MaskedIndex{positionIn(anchor_->operands[0], shape_.ofRow(head_, row, terms)),
                         both(less(row, shape_.rows()), less(terms, shape_.depth())), lanes};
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
    b_.emit(kernel::Barrier{});
  }

  Address queryFragment(ArrayId queries, Expr i, Expr k) const {
    return Builder::run(queries, (i * depthSlices() + k) * 4, 4);
  }

  ArrayId loadQueries() {
    const Shape fragments{scores_.rowFragments(), depthSlices()};
    const int64_t count = elementCount(fragments).value();
    const ArrayId queries = b_.declare("queries", Space::Register, DType::U32, count * 4);
    b_.loopNest("i", fragments, count, [&](const Coordinates& at) {
      b_.store(queryFragment(queries, at[0], at[1]),
               queries_.leftFragment(0, warpRow_ + at[0] * kFragmentRows, at[1]));
    });
    return queries;
  }

  // One step.

  void score(ArrayId queries, Expr step) {
    b_.unroll("i", sumsPerThread(warp_), [&](Expr i) { b_.store({scores_.array, i}, literal(0)); });
    b_.unroll("k", depthSlices(), [&](Expr k) {
      b_.unroll("j", scores_.columnFragments() / 2, [&](Expr j) {
        const Vector keys = keys_.rightFragments(step, keyWarp_ * warp_.n + j * 16, k);
        b_.unroll("i", scores_.rowFragments(), [&](Expr i) {
          scores_.addProducts(b_, op_.operandType, i, j, b_.load(queryFragment(queries, i, k), 4),
                              keys);
        });
      });
    });
  }

  /// The scale waits for the exponential where the masks and the order of the scores allow it.
  bool scalesLate() const { return op_.scale > 0 && op_.masked == kHidden && !addsMask(); }

  /// exp(score - highest). Subtracting first keeps a mask of the lowest float from overflowing.
  Vector weightOf(Vector score, Vector rowMax) {
    const double toBaseTwo = std::numbers::log2e * (scalesLate() ? op_.scale : 1);
    const Vector below = b_.compute(Opcode::Sub, {score, repeat(rowMax, score.lanes)});
    return b_.powerOfTwo(b_.compute(Opcode::Mul, {below, literal(toBaseTwo, score.lanes)}));
  }

  /// A highest score that may be subtracted, even while every key so far is hidden.
  Vector finite(Vector rowMax) {
    const Vector isHidden = b_.compute(Opcode::Equal, {rowMax, literal(kHidden)});
    return b_.compute(Opcode::Select, {isHidden, literal(0), rowMax});
  }

  void applyMasks(Expr firstKey) {
    const int lanes = scores_.run;
    const auto forEachRun = [&](const std::function<Vector(Vector, Expr, Expr)>& change) {
      const Shape runs{scores_.ownRows(), scores_.ownRuns()};
      b_.loopNest("i", runs, elementCount(runs).value(), [&](const Coordinates& at) {
        update(scores_.runAt(at[0], at[1]), lanes, [&](Vector scores) {
          return change(scores, firstRow_ + warpRow_ + WarpSums::rowOf(b_.thread(), at[0]),
                        firstKey + scores_.columnsOf(b_.thread(), at[1]));
        });
      });
    };
    forEachRun([&](Vector scores, Expr row, Expr keys) {
      if (!scalesLate()) scores = b_.compute(Opcode::Mul, {scores, literal(op_.scale, lanes)});
      const Expr inside = both(less(row, shape_.rows()), less(keys, shape_.keys()));
      return maskScores(lowering_, {shape_.ofRow(head_, row, keys), inside, lanes}, scores);
    });
    b_.when(less(shape_.keys(), firstKey + warp_.n), [&] {
      forEachRun([&](Vector scores, Expr, Expr keys) {
        return b_.compute(Opcode::Select, {b_.condition(less(keys, shape_.keys()), lanes), scores,
                                           literal(kHidden, lanes)});
      });
    });
  }

  /// The four threads of a quad hold one row.
  Vector combineQuad(Opcode combiner, Vector value) {
    for (const int distance : {1, 2})
      value = b_.compute(combiner, {value, b_.shuffle(value, distance)});
    return value;
  }

  /// Turns a row's scores into weights. Each thread keeps its own part of their total.
  void updateOnlineSoftmax(Expr row) {
    const int lanes = scores_.run;
    const Vector before = b_.load({rowMax_, row}, 1);
    Vector rowMax = before;
    for (int64_t run = 0; run < scores_.ownRuns(); ++run) {
      const Vector scores = b_.load(scores_.runAt(row, run), lanes);
      rowMax = b_.compute(Opcode::Max, {rowMax, b_.combineLanes(Opcode::Max, scores)});
    }
    rowMax = combineQuad(Opcode::Max, rowMax);
    b_.store({rowMax_, row}, rowMax);

    const Vector shift = finite(rowMax);
    const Vector decay = weightOf(before, shift);
    Vector total = b_.compute(Opcode::Mul, {b_.load({rowSum_, row}, 1), decay});
    for (int64_t run = 0; run < scores_.ownRuns(); ++run) {
      const Vector weights = weightOf(b_.load(scores_.runAt(row, run), lanes), shift);
      b_.store(scores_.runAt(row, run), weights);
      total = b_.compute(Opcode::Add, {total, b_.combineLanes(Opcode::Add, weights)});
    }
    b_.store({rowSum_, row}, total);
    b_.unroll("run", results_.ownRuns(), [&](Expr run) {
      update(results_.runAt(row, run), results_.run, [&](Vector sums) {
        return b_.compute(Opcode::Mul, {sums, repeat(decay, results_.run)});
      });
    });
  }

  /// Two neighbouring fragments of weights, narrowed, are one left fragment.
  void addValues(Expr step) {
    b_.unroll("k", scores_.columnFragments() / 2, [&](Expr k) {
      std::vector<Vector> weights;
      for (int64_t i = 0; i < scores_.rowFragments(); ++i) {
        const Vector wide = b_.join({b_.load(scores_.fragment(i, k * 2), kFragmentSums),
                                     b_.load(scores_.fragment(i, k * 2 + 1), kFragmentSums)});
        weights.push_back(b_.reinterpret(b_.cast(wide, op_.operandType), DType::U32));
      }
      b_.unroll("j", results_.columnFragments() / 2, [&](Expr j) {
        const Vector values =
            values_.transposedRightFragments(step, keyWarp_ * warp_.n + k * 16, j);
        for (int64_t i = 0; i < std::ssize(weights); ++i)
          results_.addProducts(b_, op_.operandType, i, j, weights[i], values);
      });
    });
  }

  // The end.

  void shareResults() {
    const auto share = [&](Expr word, Expr mask, Vector value) {
      b_.store({shared_, word, mask}, b_.reinterpret(value, DType::U32));
    };
    b_.unroll("row", results_.ownRows(), [&](Expr own) {
      const Expr row = keyWarp_ * block_.m + warpRow_ + WarpSums::rowOf(b_.thread(), own);
      b_.unroll("run", results_.ownRuns(), [&](Expr run) {
        share(row * memory_.resultPitch + results_.columnsOf(b_.thread(), run), always(),
              b_.load(results_.runAt(own, run), results_.run));
      });
      const Expr isFirst = less(mod(b_.thread(), 4), 1);
      share(memory_.firstRowMax + row, isFirst, b_.load({rowMax_, own}, 1));
      share(memory_.firstRowSum + row, isFirst,
            combineQuad(Opcode::Add, b_.load({rowSum_, own}, 1)));
    });
  }

  /// What some of the keys give a run of one query's results.
  struct Part {
    Vector sums;
    Vector rowMax;
    Vector total;
  };

  Part join(const std::vector<Part>& parts) {
    if (parts.size() == 1) return parts.front();
    Part all{literal(0, kChunkWords), literal(kHidden), literal(0)};
    for (const Part& part : parts) all.rowMax = b_.compute(Opcode::Max, {all.rowMax, part.rowMax});
    const Vector shift = finite(all.rowMax);
    for (const Part& part : parts) {
      const Vector weight = weightOf(part.rowMax, shift);
      all.sums = b_.compute(Opcode::Fma, {part.sums, repeat(weight, kChunkWords), all.sums});
      all.total = b_.compute(Opcode::Fma, {part.total, weight, all.total});
    }
    return all;
  }

  void forEachRunOfResults(const std::function<void(Expr row, Expr columns)>& body,
                           kernel::LoopKind kind = kernel::LoopKind::Unrolled) {
    const auto visit = [&](Expr, Expr row, Expr run) {
      b_.when(both(less(firstRow_ + row, shape_.rows()), less(run * kChunkWords, shape_.width())),
              [&] { body(row, run * kChunkWords + kernel::lane(kChunkWords)); });
    };
    dealToThreads(b_, threads_, block_.m, results_.tile.n / kChunkWords, visit, kind);
  }

  Part joinWarps(Expr row, Expr columns) {
    const auto read = [&](Expr word, int lanes) {
      return b_.reinterpret(b_.load({shared_, word}, lanes), DType::F32);
    };
    std::vector<Part> parts;
    for (int64_t warp = 0; warp < keyWarps_; ++warp) {
      const Expr line = warp * block_.m + row;
      parts.push_back({read(line * memory_.resultPitch + columns, kChunkWords),
                       read(memory_.firstRowMax + line, 1), read(memory_.firstRowSum + line, 1)});
    }
    return join(parts);
  }

  void joinBlocks() {
    const ArrayId partials = lowering_.reader.workspaces().at(0);
    const ArrayId counters = lowering_.reader.workspaces().at(1);
    const Shape layout = partialSumsOf(anchor_).value().shape;
    const Expr statistics = layout.back() - kChunkWords + kernel::lane(2);
    const auto at = [&](Expr share, Expr row, Expr numbers) {
      const Coordinates position{share, head_ * shape_.rows() + firstRow_ + row, numbers};
      return Address{partials, flatten(position, layout)};
    };
    forEachRunOfResults([&](Expr row, Expr columns) {
      const Part part = joinWarps(row, columns);
      b_.store(at(share_, row, columns), part.sums);
      b_.when(less(columns - kernel::lane(kChunkWords), 1),
              [&] { b_.store(at(share_, row, statistics), b_.join({part.rowMax, part.total})); });
    });

    const auto joinShares = [&](Expr row, Expr columns) {
      std::vector<Part> parts;
      for (int share = 0; share < op_.config.splits; ++share) {
        const Vector pair = b_.load(at(share, row, statistics), 2);
        parts.push_back({b_.load(at(share, row, columns), kChunkWords), b_.extract(pair, 0, 1),
                         b_.extract(pair, 1, 1)});
      }
      write(row, columns, join(parts));
    };
    const Vector isLast =
        b_.arrive({counters, floorDiv(b_.task(), op_.config.splits)}, op_.config.splits);
    b_.when(less(0, b_.bind("last", isLast, 2)),
            [&] { forEachRunOfResults(joinShares, kernel::LoopKind::Serial); });
  }

  void write(Expr row, Expr columns, const Part& part) {
    const Vector scale = b_.compute(Opcode::Div, {literal(1), part.total});
    const Vector results = b_.compute(Opcode::Mul, {part.sums, repeat(scale, kChunkWords)});
    // A query with no keys gives 0. By default, one whose keys are all hidden gives NaN.
    const Vector isKept =
        op_.clearsNaN ? repeat(b_.compute(Opcode::Less, {literal(0), part.total}), kChunkWords)
        : op_.zeroesMaskedRows ? repeat(b_.cast(part.total, DType::Bool), kChunkWords)
                               : b_.condition(less(0, shape_.keys()), kChunkWords);
    lowering_.writer.write(
        {shape_.ofRow(head_, firstRow_ + row, columns), less(columns, shape_.width()), kChunkWords},
        b_.compute(Opcode::Select, {isKept, results, literal(0, kChunkWords)}));
  }

  Lowering& lowering_;
  Builder& b_;
  Value anchor_;
  const Attention& op_;
  AttentionShape shape_;
  Tile block_;
  Tile warp_;
  /// The warps that share out a tile's keys.
  int64_t keyWarps_;
  int threads_;
  ArrayId shared_;
  AttentionMemory memory_;
  StagedTile queries_;
  StagedTile keys_;
  StagedTile values_;
  Expr head_;
  Expr share_;
  Expr firstRow_;
  Expr warpRow_;
  Expr keyWarp_;
  WarpSums scores_;
  WarpSums results_;
  /// One for each of the thread's rows.
  ArrayId rowMax_;
  ArrayId rowSum_;
};

}  // namespace

void lowerAttention(Lowering& lowering) { FlashAttention(lowering).build(); }

}  // namespace salicon::cuda
