// The backward pass of attention, with its scores never in global memory.
//
// A block keeps its own rows and walks the others a tile at a time. Each of the two products is
// laid out as the forward pass's is, with the other rows as both its keys and its values. No two
// blocks write one result, so there are no atomics and every run gives the same bits.
#include <deque>
#include <numbers>

#include "backend/common/attention_backward.h"
#include "backend/cuda/attention/block_matmuls.h"
#include "backend/cuda/kernels/templates.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

/// A thread holds a part of two gradients' rows in registers.
constexpr int64_t kWidestDifferentiatedHead = 128;

/// Where each product has its tiles in shared memory, one after the other.
std::vector<AttentionMemory> layOutProducts(Value node, const AttentionTiling& tiling,
                                            kernel::ArrayId array, int64_t& words) {
  const AttentionBackward pass(node);
  std::vector<AttentionMemory> products;
  words = 0;
  for (int which = 0; which < pass.products(); ++which) {
    const int64_t width = pass.widthOf(which).value();
    const AttentionMemory& memory =
        products.emplace_back(width, width, attentionOf(node).operandType, tiling, array, words);
    words = memory.firstWeight + tiling.block.m * memory.weightPitch;
  }
  return products;
}

int64_t sharedWordsOf(Value node, const AttentionTiling& tiling) {
  int64_t words = 0;
  layOutProducts(node, tiling, 0, words);
  return words;
}

class AttentionGradientCode {
 public:
  AttentionGradientCode(Lowering& lowering, const AttentionTiling& tiling)
      : lowering_(lowering),
        b_(lowering.b),
        node_(lowering.group.anchor),
        pass_(node_),
        tiling_(tiling) {}

  void build() {
    launch();
    const IndexRange others = pass_.othersOf(own_);
    const int64_t size = tiling_.block.n;
    const Expr firstTile = floorDiv(others.first, size);
    const Expr tiles = ceilDiv(otherRows(), size);
    const auto forEachTile = [&](const std::function<void(Expr first)>& body) {
      b_.loop("step", max(ceilDiv(others.end, size) - firstTile, 0), [&](Expr step) {
        const Expr first = b_.bind("tile", firstTile + step, tiles) * size;
        b_.when(pass_.mayMeet(own_, {first, min(first + size, otherRows())}), [&] {
          multiply(first);
          body(first);
          b_.barrier();
        });
      });
    };
    pass_.isStatistics() ? findStatistics(forEachTile) : findGradients(forEachTile);
  }

 private:
  using TileLoop = std::function<void(const std::function<void(Expr first)>&)>;

  Expr otherRows() const { return rowsOf(pass_.other(0)); }

  void launch() {
    const Expr rows = rowsOf(pass_.own(0));
    Shape tasks = pass_.heads();
    tasks.push_back(ceilDiv(rows, tiling_.block.m));
    b_.launch(elementCount(tasks), tiling_.threads());
    b_.emit(kernel::Intrinsic{"takeAllRegisters"});
    head_ = unflatten(b_.task(), tasks);
    const Expr first = b_.bind("own_tile", head_.back(), tasks.back()) * tiling_.block.m;
    head_.pop_back();
    own_ = {first, min(first + tiling_.block.m, rows)};

    int64_t words = sharedWordsOf(node_, tiling_);
    const kernel::ArrayId shared = b_.declare("staged", kernel::Space::Shared, DType::U32, words);
    memory_ = layOutProducts(node_, tiling_, shared, words);
    const DType operandType = attentionOf(node_).operandType;
    const auto stage = [&](const StagedTile::Layout& layout, Value matrices) -> StagedTile {
      return {lowering_, layout, matrices, tiling_.usesTensorCores ? operandType : DType::F32,
              tiling_.threads()};
    };
    for (int which = 0; const AttentionMemory& memory : memory_) {
      const StagedOperands& staged = staged_.emplace_back(StagedOperands{
          memory, stage(memory.queries, pass_.own(which)), stage(memory.keys, pass_.other(which)),
          stage(memory.values, pass_.other(which))});
      matmuls_.push_back(tiling_.usesTensorCores ? fragmentMatmuls(b_, staged, tiling_, operandType)
                                                 : scalarMatmuls(b_, staged, tiling_));
      fetch(staged.queries, pass_.own(which++), [&](Expr line) { return first + line; });
    }
    waitForTiles();
  }

  void fetch(const StagedTile& tile, Value matrices, const std::function<Expr(Expr line)>& rowAt) {
    const auto source = [&](Expr line, Expr columns, int lanes) {
      const Expr row = rowAt(line);
      return MaskedIndex{inHead(head_, row, columns),
                         both(less(row, rowsOf(matrices)), less(columns, matrices->shape().back())),
                         lanes};
    };
    tile.fetch(0, source, {})();
  }

  void waitForTiles() {
    b_.emit(kernel::AsyncCommit{});
    b_.emit(kernel::AsyncWait{0});
    b_.barrier();
  }

  void multiply(Expr first) {
    for (int which = 0; which < pass_.products(); ++which) {
      const BlockMatmuls& matmuls = *matmuls_[which];
      fetch(staged_[which].keys, pass_.other(which),
            [&](Expr line) { return first + matmuls.keyStagedAt(line); });
      if (which >= pass_.gradients()) continue;
      fetch(staged_[which].values, pass_.other(which),
            [&](Expr line) { return first + matmuls.valueStagedAt(line); });
    }
    waitForTiles();
    for (const auto& matmuls : matmuls_) matmuls->multiplyKeys(0);
  }

  MaskedIndex scoresAt(Expr first, Expr row, Expr run) const {
    const ThreadTile& tile = matmuls_[0]->scores;
    return pass_.scoresAt(head_, own_.first + tile.rowOf(row), first + tile.columnsOf(run),
                          tile.lanes);
  }

  /// Those outside the matrix are hidden.
  Vector scoresOf(const Vector& products, const MaskedIndex& at,
                  const AttentionBackward::Masks& masks) {
    return select(at.mask, pass_.scoresOf(products, masks), kHidden);
  }

  // Scaling after the shift keeps a mask of the lowest float from overflowing.
  static Vector exponential(const Vector& shifted) { return exp2(shifted * std::numbers::log2e); }

  void findStatistics(const TileLoop& forEachTile) {
    const ThreadTile& scores = matmuls_[0]->scores;
    std::vector<kernel::Ref> rowMax;
    std::vector<kernel::Ref> rowSum;
    for (int row = 0; row < scores.rows; ++row) {
      rowMax.push_back(b_.variable("row_max", b_.literal(Scalar::of(DType::F32, kHidden), 1)));
      rowSum.push_back(b_.variable("row_sum", b_.literal(Scalar::of(DType::F32, 0), 1)));
    }
    forEachTile([&](Expr first) {
      for (int row = 0; row < scores.rows; ++row) {
        std::vector<Vector> runs;
        Vector largest = rowMax[row];
        for (int64_t run = 0; run < scores.runs; ++run) {
          const MaskedIndex at = scoresAt(first, row, run);
          const auto masks = pass_.masksAt(lowering_, at);
          runs.push_back(scoresOf(scores.at(row, run), at, masks));
          largest = max(largest, reduceLanes(Opcode::Max, runs.back()));
        }
        const Vector shift = softmaxShift(largest);
        rowSum[row] *= exponential(rowMax[row] - shift);
        for (const Vector& run : runs)
          rowSum[row] += reduceLanes(Opcode::Add, exponential(run - shift));
        rowMax[row] = largest;
      }
    });
    for (int row = 0; row < scores.rows; ++row) {
      Vector largest = rowMax[row];
      for (int distance = 1; distance < scores.team; distance *= 2)
        largest = max(largest, shuffle(largest, distance));
      const Vector shift = softmaxShift(largest);
      const Vector factor = exponential(rowMax[row] - shift);
      Vector sum = rowSum[row] * factor;
      for (int distance = 1; distance < scores.team; distance *= 2)
        sum = sum + shuffle(sum, distance);
      b_.when(less(mod(b_.thread(), scores.team), 1), [&] {
        pass_.writeStatistics(lowering_, head_, own_.first + scores.rowOf(row), largest, sum);
      });
    }
  }

  void findGradients(const TileLoop& forEachTile) {
    const auto summing = std::span(matmuls_).first(pass_.gradients());
    for (const auto& matmuls : summing) matmuls->results.clear(b_);
    forEachTile([&](Expr first) {
      const ThreadTile& ofFirst = matmuls_[0]->scores;
      const ThreadTile& ofSecond = matmuls_[1]->scores;
      ofFirst.forEachRun(b_, [&](Expr row, Expr run) {
        const MaskedIndex at = scoresAt(first, row, run);
        const auto terms = pass_.termsOf(lowering_, head_, at.at.end()[-2], at.lanes);
        const auto masks = pass_.masksAt(lowering_, at);
        const Vector weights =
            exponential(scoresOf(ofFirst.at(row, run), at, masks) - terms.shift) * terms.factor;
        ofFirst.at(row, run) = pass_.slopesOf(weights, ofSecond.at(row, run), terms, masks);
        ofSecond.at(row, run) = weights;
      });
      bool needsBarrier = false;
      for (const auto& matmuls : summing) needsBarrier |= matmuls->shareWeights();
      if (needsBarrier) b_.barrier();
      for (const auto& matmuls : summing) matmuls->addValues(0);
    });
    for (int which = 0; const auto& matmuls : summing) {
      const ThreadTile& sums = matmuls->results;
      sums.forEachRun(b_, [&](Expr row, Expr run) {
        pass_.writeGradient(lowering_, head_, which, own_.first + sums.rowOf(row),
                            sums.columnsOf(run), sums.at(row, run));
      });
      ++which;
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Value node_;
  AttentionBackward pass_;
  AttentionTiling tiling_;
  Coordinates head_;
  IndexRange own_;
  /// These three have an item for each product, and each refers to the one before.
  std::vector<AttentionMemory> memory_;
  std::deque<StagedOperands> staged_;
  std::vector<std::unique_ptr<BlockMatmuls>> matmuls_;
};

/// The tallest block that fits. The three parts must round their products alike, so none of them
/// does without tensor cores to save room.
KernelCandidates attentionGradientCandidates(const KernelRequest& request,
                                             const CudaTarget& target) {
  constexpr int64_t kOtherRows = 32;
  const Value node = request.group.anchor;
  if (!AttentionBackward::takes(node)) return {};
  const AttentionBackward pass(node);
  int64_t widest = 0;
  for (int which = 0; which < pass.products(); ++which) {
    const int64_t width = pass.widthOf(which).constant().value_or(0);
    if (width == 0 || width > kWidestDifferentiatedHead) return {};
    widest = std::max(widest, width);
  }
  const Attention& op = attentionOf(node);
  const bool usesTensorCores =
      (isNarrowFloat(op.operandType) || op.allowsTF32) && hasTensorCoresFor(op.operandType, target);
  for (const int64_t rows : {64, 32, 16}) {
    const Tile registers = usesTensorCores
                               ? Tile{kFragmentRows, kOtherRows}
                               : Tile{std::min<int64_t>(rows / 8, widest > 64 ? 2 : 4), 4};
    AttentionTiling tiling{{{rows, kOtherRows}, registers}, 1, usesTensorCores};
    tiling.stages = 1;
    if (sharedWordsOf(node, tiling) * kWordBytes > sharedBytesLimit(target)) continue;
    Needs needs = pass.needs();
    for (size_t i = 0; i < matricesOf(node).size(); ++i) needs.operands[i].storage = op.operandType;
    return {{.config = tiling.toConfig(), .needs = std::move(needs)}};
  }
  return {};
}

void lowerAttentionGradient(Lowering& lowering, const Config& config,
                            const CudaTarget& /*target*/) {
  AttentionGradientCode(lowering, AttentionTiling::from(config)).build();
}

}  // namespace

const Template kAttentionGradient{"attention_gradient", attentionGradientCandidates,
                                  lowerAttentionGradient};

}  // namespace salicon::cuda
