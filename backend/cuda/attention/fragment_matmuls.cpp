// Attention's matmuls on `mma.sync`. Each warp has some queries and a part of the tile's keys. The
// weights never leave their registers: a fragment of scores is laid out as the next matmul wants.
#include "backend/cuda/attention/block_matmuls.h"

namespace salicon::cuda {
namespace {

using kernel::Space;
using kernel::Vector;

class FragmentMatmuls : public BlockMatmuls {
 public:
  FragmentMatmuls(kernel::Builder& b, const StagedOperands& staged, const AttentionTiling& tiling,
                  DType operandType)
      : b_(b),
        staged_(staged),
        operandType_(operandType),
        holdsQueries_(tiling.holdsQueries),
        scores_(declare("scores", tiling.registers, 4)),
        results_(declare("results", {tiling.registers.m, staged.memory.width}, 2)) {
    const Expr warp = floorDiv(b.thread(), kWarpThreads);
    keyGroup = mod(warp, tiling.keyGroups);
    firstRow_ = floorDiv(warp, tiling.keyGroups) * tiling.registers.m;
    firstKey_ = keyGroup * tiling.registers.n;
    scores = fragmentTile(scores_, firstRow_, firstKey_);
    results = fragmentTile(results_, firstRow_, 0);
    if (!isNarrowFloat(operandType)) interleaveResults();
  }

  /// The same order for both, which gives each thread runs of the masks.
  Expr keyStagedAt(Expr line) const override { return columnStagedAt(line, scores_.run); }
  Expr valueStagedAt(Expr line) const override { return keyStagedAt(line); }

  void prepare() override {
    if (!holdsQueries_) return;
    const Shape fragments{scores_.rowFragments(), slicesOfK()};
    const int64_t count = elementCount(fragments).value();
    queries_ = b_.declare("queries", Space::Register, DType::U32, count * 4);
    b_.loopNest("i", fragments, count, [&](const Coordinates& at) {
      heldQueries(at[0], at[1]) = loadQueries(at[0], at[1]);
    });
  }

  void multiplyKeys(Expr step) override {
    scores.clear(b_);
    b_.unroll("k", slicesOfK(), [&](Expr k) {
      std::vector<Vector> queries(scores_.rowFragments());
      for (int64_t i = 0; i < std::ssize(queries); ++i)
        queries[i] = holdsQueries_ ? heldQueries(i, k).load() : loadQueries(i, k);
      b_.unroll("j", scores_.columnFragments() / 2, [&](Expr j) {
        const Vector keys = staged_.keys.rightFragments(step, firstKey_ + j * 16, k);
        for (int64_t i = 0; i < std::ssize(queries); ++i)
          scores_.addProducts(operandType_, i, j, queries[i], keys);
      });
    });
  }

  void addValues(Expr step) override {
    isNarrowFloat(operandType_) ? addNarrowValues(step) : addTF32Values(step);
  }

 private:
  WarpAccumulators declare(const std::string& name, const Tile& tile, int run) {
    return {&b_, b_.declare(name, Space::Register, DType::F32, accumulatorsPerThread(tile)), tile,
            run};
  }

  int64_t slicesOfK() const { return staged_.memory.queries.chunks / 2; }
  kernel::Ref heldQueries(Expr i, Expr k) const {
    return b_.vectorAt(queries_, i * slicesOfK() + k, 4);
  }
  Vector loadQueries(Expr i, Expr k) const {
    return staged_.queries.leftFragment(0, firstRow_ + i * kFragmentRows, k);
  }

  /// Two neighbouring fragments of weights, narrowed, are one left fragment.
  void addNarrowValues(Expr step) {
    b_.unroll("k", scores_.columnFragments() / 2, [&](Expr k) {
      std::vector<Vector> weights;
      for (int64_t i = 0; i < scores_.rowFragments(); ++i) {
        const Vector wide =
            kernel::join({scores_.fragment(i, k * 2), scores_.fragment(i, k * 2 + 1)});
        weights.push_back(reinterpret(cast(wide, operandType_), DType::U32));
      }
      b_.unroll("j", results_.columnFragments() / 2, [&](Expr j) {
        const Vector values = staged_.values.transposedRightFragments(step, firstKey_ + k * 16, j);
        for (int64_t i = 0; i < std::ssize(weights); ++i)
          results_.addProducts(operandType_, i, j, weights[i], values);
      });
    });
  }

  /// Place `q` of a quad has the weights of keys `2q` and `2q + 1`, where a left fragment of TF32
  /// has those of `q` and `q + 4`. A sum has no order, so the values are read to match instead.
  /// `ldmatrix` cannot transpose them, so a thread loads four neighbours, each for another
  /// fragment.
  void addTF32Values(Expr step) {
    const Expr quad = floorDiv(mod(b_.thread(), kWarpThreads), 4);
    b_.unroll("k", scores_.columnFragments(), [&](Expr k) {
      std::vector<Vector> weights;
      for (int64_t i = 0; i < scores_.rowFragments(); ++i) {
        const Vector bits = reinterpret(scores_.fragment(i, k), DType::U32);
        weights.push_back(
            kernel::join({extract(bits, 0), extract(bits, 2), extract(bits, 1), extract(bits, 3)}));
      }
      const Expr key = firstKey_ + k * 8 + mod(b_.thread(), 4) * 2;
      b_.unroll("j", results_.columnFragments() / 4, [&](Expr j) {
        const Vector even = staged_.values.words(step, key, (j * 8 + quad) * 4, 4);
        const Vector odd = staged_.values.words(step, key + 1, (j * 8 + quad) * 4, 4);
        for (int first = 0; first < 4; first += 2) {
          const Vector values = kernel::join({extract(even, first), extract(odd, first),
                                              extract(even, first + 1), extract(odd, first + 1)});
          for (int64_t i = 0; i < std::ssize(weights); ++i)
            results_.addProducts(operandType_, i, j * 2 + first / 2, weights[i], values);
        }
      });
    });
  }

  /// So column `c` of the `f`th of four fragments of TF32 results is column `4c + f` of their 32.
  void interleaveResults() {
    results.lanes = 4;
    results.runs = results_.columnFragments() / 2;
    results.at = [this](Expr row, Expr run) {
      const Expr fragment =
          floorDiv(row, 2) * results_.columnFragments() + floorDiv(run, 2) * 4 + kernel::lane(4);
      return b_.at(
          {results_.array, fragment * kFragmentAccumulators + mod(row, 2) * 2 + mod(run, 2)}, 4);
    };
    results.columnsOf = [this](Expr run) {
      return floorDiv(run, 2) * 32 + (mod(b_.thread(), 4) * 2 + mod(run, 2)) * 4 + kernel::lane(4);
    };
  }

  kernel::Builder& b_;
  const StagedOperands& staged_;
  DType operandType_;
  bool holdsQueries_;
  WarpAccumulators scores_;
  WarpAccumulators results_;
  kernel::ArrayId queries_ = 0;
  /// The warp's, within the block's tile.
  Expr firstRow_;
  Expr firstKey_;
};

}  // namespace

std::unique_ptr<BlockMatmuls> fragmentMatmuls(kernel::Builder& b, const StagedOperands& staged,
                                              const AttentionTiling& tiling, DType operandType) {
  return std::make_unique<FragmentMatmuls>(b, staged, tiling, operandType);
}

}  // namespace salicon::cuda
