// Attention in one kernel, with its scores never in global memory.
//
// A block keeps its queries and walks the keys and values a tile at a time, with an online softmax.
// Where queries are few, groups of warps share out each tile's keys. Where blocks would be few,
// several split the keys, and the last to finish merges their results.
#include <bit>

#include "backend/cuda/attention/block_matmuls.h"
#include "backend/cuda/attention/block_tilings.h"
#include "backend/cuda/attention/tile_softmax.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::ArrayId;
using kernel::Vector;

class FlashAttention {
 public:
  FlashAttention(Lowering& lowering, const AttentionShape& shape, const AttentionTiling& tiling,
                 const CudaTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        shape_(shape),
        tiling_(tiling),
        tile_(launch(target)),
        shared_(b_.declare("staged", kernel::Space::Shared, DType::U32,
                           AttentionMemory(shape, tiling).words)),
        memory_(shape, tiling, shared_),
        staged_{memory_, stage(memory_.queries, 0), stage(memory_.keys, 1),
                stage(memory_.values, 2)},
        matmuls_(tiling.usesTensorCores
                     ? fragmentMatmuls(b_, staged_, tiling, shape.op().operandType)
                     : scalarMatmuls(b_, staged_, tiling)),
        softmax_(lowering, shape, tile_, matmuls_->scores) {}

  void build() {
    b_.emit(kernel::Intrinsic{"takeAllRegisters"});
    const IndexRange tiles = shape_.keyTilesOf(tile_, tiling_.block.n);
    const Expr stepsInAShare = ceilDiv(tiles.end - tiles.first, tiling_.splits);
    const Expr first = tiles.first + share() * stepsInAShare;
    const Expr steps = max(min(stepsInAShare, tiles.end - first), 0);
    matmuls_->results.clear(b_);
    fetchQueries();
    b_.when(less(0, steps), [&] {
      fetchKeys(0, first);
      if (!alternates()) fetchValues(0, first);
    });
    waitForTiles();
    matmuls_->prepare();
    b_.loop("step", steps, [&](Expr step) { attend(step, first + step, less(step + 1, steps)); });
    // The queries may still be being read, if there was no step to end with a barrier.
    if (tiling_.holdsQueries && steps.bounds().min == 0) b_.barrier();
    shareResults();
    b_.barrier();
    if (tiling_.splits > 1) return mergeBlocks();
    forEachRunOfResults(
        [&](Expr row, Expr columns) { write(row, columns, mergeGroups(row, columns)); });
  }

 private:
  QueryTile launch(const CudaTarget& target) {
    b_.launch(shape_.tileCount(tiling_.block.m) * tiling_.splits, tiling_.threads());
    return shape_.tileAt(b_, floorDiv(b_.task(), tiling_.splits), tiling_.block.m, target);
  }
  Expr share() const { return mod(b_.task(), tiling_.splits); }
  Value operand(size_t index) const { return shape_.node()->operands[index]; }

  // Tiles.

  DType element() const { return tiling_.usesTensorCores ? shape_.op().operandType : DType::F32; }
  StagedTile stage(const StagedTile::Layout& layout, size_t index) const {
    return {lowering_, layout, operand(index), element(), tiling_.threads()};
  }

  /// With one stage, a tile's values arrive while its keys are read, and the next keys while the
  /// values are.
  bool alternates() const {
    return tiling_.stages == 1 && shape_.keys().bounds().max > tiling_.block.n;
  }

  /// The symbol's bounds are what prove that whole tiles need no mask.
  Expr firstKeyOf(Expr tile) {
    return b_.bind("tile", tile, ceilDiv(shape_.keys(), tiling_.block.n)) * tiling_.block.n;
  }

  void fetchQueries() {
    const auto source = [&](Expr line, Expr k, int lanes) {
      const Expr row = tile_.firstRow + line;
      return MaskedIndex{positionIn(operand(0), shape_.ofRow(tile_.head, row, k)),
                         both(less(row, shape_.rows()), less(k, shape_.depth())), lanes};
    };
    staged_.queries.fetch(0, source, {})();
  }

  void fetchKeys(Expr step, Expr tile) {
    fetch(memory_.keys, 1, step, tile, [&](Expr line) { return matmuls_->keyStagedAt(line); });
  }
  void fetchValues(Expr step, Expr tile) {
    fetch(memory_.values, 2, step, tile, [&](Expr line) { return matmuls_->valueStagedAt(line); });
  }

  /// Each of a thread's chunks takes registers if it is converted, and for an address of its own if
  /// lines are not dealt evenly. A loop then fetches a few lines at a time, as if each were a
  /// stage.
  void fetch(StagedTile::Layout layout, size_t index, Expr step, Expr tile,
             const std::function<Expr(Expr line)>& keyAt) {
    constexpr int64_t kFewestLines = 8;
    constexpr int64_t kMostChunks = 4;
    const Value matrices = operand(index);
    const auto stored = lowering_.reader.locate(matrices, {Coordinates(matrices->rank())});
    const bool isCopied = stored && b_.array(stored->array).dtype == element();
    const bool takesRegisters = !isCopied || !std::has_single_bit<uint64_t>(layout.chunks);
    while (takesRegisters && layout.lines > kFewestLines &&
           layout.lines * layout.chunks > kMostChunks * tiling_.threads()) {
      layout.lines /= 2;
      layout.stages *= 2;
    }
    const int64_t pieces = tiling_.block.n / layout.lines;
    const Expr first = firstKeyOf(tile);
    const auto fetchPiece = [&](Expr piece) {
      const auto source = [&](Expr line, Expr columns, int lanes) {
        const Expr key = first + keyAt(piece * layout.lines + line);
        return MaskedIndex{positionIn(matrices, shape_.ofKey(tile_.head, key, columns)),
                           both(less(key, shape_.keys()), less(columns, matrices->shape().back())),
                           lanes};
      };
      stage(layout, index).fetch(mod(step, tiling_.stages) * pieces + piece, source, {})();
    };
    b_.loop("piece", pieces, fetchPiece, kernel::LoopKind::Rolled);
  }

  void waitForTiles() {
    b_.emit(kernel::AsyncCommit{});
    b_.emit(kernel::AsyncWait{0});
    b_.barrier();
  }

  // One step.

  void attend(Expr step, Expr tile, Expr hasNext) {
    if (alternates()) {
      fetchValues(step, tile);
    } else {
      b_.when(hasNext, [&] {
        fetchKeys(step + 1, tile + 1);
        fetchValues(step + 1, tile + 1);
      });
    }
    matmuls_->multiplyKeys(step);
    softmax_.rescale(matmuls_->results, softmax_.update(firstKeyOf(tile), tiling_.block.n));
    const bool needsBarrier = matmuls_->shareWeights();
    if (alternates()) {
      waitForTiles();
      b_.when(hasNext, [&] { fetchKeys(step + 1, tile + 1); });
    } else if (needsBarrier) {
      b_.barrier();
    }
    matmuls_->addValues(step);
    waitForTiles();
  }

  // The end.

  void shareResults() {
    const ThreadTile& results = matmuls_->results;
    const auto put = [&](Expr word, Expr mask, const Vector& value) {
      b_.store({shared_, word, mask}, reinterpret(value, DType::U32));
    };
    const auto lineOf = [&](Expr row) {
      return matmuls_->keyGroup * tiling_.block.m + results.rowOf(row);
    };
    results.forEachRun(b_, [&](Expr row, Expr run) {
      put(lineOf(row) * memory_.resultPitch + results.columnsOf(run), always(),
          results.at(row, run));
    });
    const auto rowMax = byRow(softmax_.rowMax());
    const auto rowSum = byRow(softmax_.rowSum());
    const Expr isFirst = less(mod(b_.thread(), results.team), 1);
    b_.unroll("row", results.rows, [&](Expr row) {
      put(memory_.firstRowMax + lineOf(row), isFirst, rowMax(row));
      put(memory_.firstRowSum + lineOf(row), isFirst, rowSum(row));
    });
  }

  /// Eight threads read shared memory together, so they take runs of one row.
  void forEachRunOfResults(const std::function<void(Expr row, Expr columns)>& body) {
    const auto visit = [&](Expr, Expr row, Expr run) {
      b_.when(
          both(less(tile_.firstRow + row, shape_.rows()), less(run * kChunkWords, shape_.width())),
          [&] { body(row, run * kChunkWords + kernel::lane(kChunkWords)); });
    };
    dealToThreads(b_, tiling_.threads(), tiling_.block.m,
                  tilesIn(shape_.width(), int64_t{8} * kChunkWords) * 8, visit,
                  kernel::LoopKind::Serial);
  }

  PartialAttention mergeGroups(Expr row, Expr columns) {
    const auto read = [&](Expr word, int lanes) {
      return reinterpret(b_.load({shared_, word}, lanes), DType::F32);
    };
    std::vector<PartialAttention> parts;
    for (int64_t group = 0; group < tiling_.keyGroups; ++group) {
      const Expr line = group * tiling_.block.m + row;
      parts.push_back({read(line * memory_.resultPitch + columns, kChunkWords),
                       read(memory_.firstRowMax + line, 1), read(memory_.firstRowSum + line, 1)});
    }
    return softmax_.merge(parts);
  }

  void mergeBlocks() {
    const ArrayId partials = lowering_.reader.workspaces().at(0);
    const ArrayId counters = lowering_.reader.workspaces().at(1);
    const Shape layout = partialResultsOf(shape_, tiling_.splits).shape;
    const Expr statistics = layout.back() - kChunkWords + kernel::lane(2);
    const auto at = [&](Expr share, Expr row, Expr numbers) {
      const Coordinates position{share, tile_.head * shape_.rows() + tile_.firstRow + row, numbers};
      return Address{partials, flatten(position, layout)};
    };
    forEachRunOfResults([&](Expr row, Expr columns) {
      const PartialAttention part = mergeGroups(row, columns);
      b_.store(at(share(), row, columns), part.accumulators);
      b_.when(less(columns - kernel::lane(kChunkWords), 1), [&] {
        b_.store(at(share(), row, statistics), kernel::join({part.rowMax, part.rowSum}));
      });
    });

    const auto mergeShares = [&](Expr row, Expr columns) {
      std::vector<PartialAttention> parts;
      for (int share = 0; share < tiling_.splits; ++share) {
        const Vector pair = b_.load(at(share, row, statistics), 2);
        parts.push_back(
            {b_.load(at(share, row, columns), kChunkWords), extract(pair, 0), extract(pair, 1)});
      }
      write(row, columns, softmax_.merge(parts));
    };
    const Vector isLast =
        b_.arrive({counters, floorDiv(b_.task(), tiling_.splits)}, tiling_.splits);
    b_.when(b_.holds("last", isLast), [&] { forEachRunOfResults(mergeShares); });
  }

  void write(Expr row, Expr columns, const PartialAttention& all) {
    lowering_.writer.write({shape_.ofRow(tile_.head, tile_.firstRow + row, columns),
                            less(columns, shape_.width()), kChunkWords},
                           softmax_.finish(row, all));
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  const AttentionShape& shape_;
  AttentionTiling tiling_;
  QueryTile tile_;
  ArrayId shared_;
  AttentionMemory memory_;
  StagedOperands staged_;
  std::unique_ptr<BlockMatmuls> matmuls_;
  TileSoftmax softmax_;
};

void lowerAttention(Lowering& lowering, const Config& config, const CudaTarget& target) {
  const AttentionTiling tiling = AttentionTiling::from(config);
  const AttentionShape whole(lowering.group.anchor);
  const AttentionShape shape = tiling.hasOneQuery ? whole.withOneQuery() : whole;
  FlashAttention(lowering, shape, tiling, target).build();
}

}  // namespace

const Template kAttention{"attention", attentionCandidates, lowerAttention};

}  // namespace salicon::cuda
