// Attention's matmuls in F32, as outer products into a register tile for each thread.
//
// A team of neighbouring threads shares some rows, and deals out first their keys and then their
// results' columns. Every operand stays row-major, as `cp.async` brings it, and is read 16 bytes at
// a time: a team reads one chunk of queries or weights together, and eight different keys or
// columns of values, so no read has a bank conflict.
#include <algorithm>
#include <numeric>

#include "backend/cuda/attention/block_matmuls.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

class ScalarMatmuls : public BlockMatmuls {
 public:
  ScalarMatmuls(kernel::Builder& b, const StagedOperands& staged, const AttentionTiling& tiling)
      : b_(b),
        staged_(staged),
        own_(tiling.registers),
        team_(tiling.team()),
        teams_(tiling.block.m / own_.m),
        member_(mod(b.thread(), team_)) {
    keyGroup = floorDiv(b.thread(), teams_ * team_);
    firstKey_ = keyGroup * tiling.keysOfAGroup();
    scores = declare("scores", own_.n, firstKey_);
    results = declare("results", staged.memory.width / team_, 0);
  }

  /// A team reads neighbouring lines, and each member's keys come in runs all the same.
  Expr keyStagedAt(Expr line) const override {
    const int64_t span = int64_t{team_} * scores.lanes;
    return floorDiv(line, span) * span + mod(line, team_) * scores.lanes +
           floorDiv(mod(line, span), team_);
  }
  Expr valueStagedAt(Expr line) const override { return line; }

  void multiplyKeys(Expr step) override {
    const kernel::ArrayId keys = registers("keys", own_.n * kChunkWords);
    scores.clear(b_);
    forEachChunk("features", staged_.memory.keys.chunks, own_.n, [&](Expr word) {
      b_.unroll("key", own_.n, [&](Expr key) {
        // Transposed, so that a run of keys is a vector.
        b_.store(
            {keys, kernel::lane(kChunkWords) * own_.n + key},
            floatsAt(staged_.keys, step, firstKey_ + key * team_ + member_, word, kChunkWords));
      });
      b_.unroll("row", own_.m, [&](Expr row) {
        const Vector queries = floatsAt(staged_.queries, 0, scores.rowOf(row), word, kChunkWords);
        for (int feature = 0; feature < kChunkWords; ++feature) {
          b_.unroll("run", scores.runs, [&](Expr run) {
            addProduct(scores.at(row, run), extract(queries, feature),
                       b_.vectorAt(keys, feature * scores.runs + run, scores.lanes));
          });
        }
      });
    });
  }

  bool shareWeights() override {
    scores.forEachRun(b_, [&](Expr row, Expr run) {
      b_.store(weightsAt(row, scores.columnsOf(run)), reinterpret(scores.at(row, run), DType::U32));
    });
    return true;
  }

  void addValues(Expr step) override {
    const int64_t columns = results.runs * results.lanes;
    const kernel::ArrayId weights = registers("weights", own_.m * kChunkWords);
    forEachChunk("weighed", own_.n * team_ / kChunkWords, columns, [&](Expr word) {
      const Expr firstKey = firstKey_ + word;
      b_.unroll("row", own_.m, [&](Expr row) {
        const kernel::Address address = weightsAt(row, firstKey + kernel::lane(kChunkWords));
        b_.vectorAt(weights, row, kChunkWords) =
            reinterpret(b_.load(address, kChunkWords), DType::F32);
      });
      b_.loopNest("value", {kChunkWords, results.runs}, kChunkWords * results.runs,
                  [&](const Coordinates& at) {
                    const Expr column = results.columnsOf(at[1]) - kernel::lane(results.lanes);
                    const Vector values =
                        floatsAt(staged_.values, step, firstKey + at[0], column, results.lanes);
                    b_.unroll("row", own_.m, [&](Expr row) {
                      addProduct(results.at(row, at[1]),
                                 b_.load({weights, row * kChunkWords + at[0]}, 1), values);
                    });
                  });
    });
  }

 private:
  kernel::ArrayId registers(const std::string& name, int64_t size) {
    return b_.declare(name, kernel::Space::Register, DType::F32, size);
  }

  /// A thread's rows lie all the teams apart. With eight teams or more they are swizzled alike.
  ThreadTile declare(const std::string& name, int64_t columns, Expr firstColumn) {
    const auto lanes = static_cast<int>(std::gcd<int64_t>(columns, kChunkWords));
    const int64_t runs = columns / lanes;
    const kernel::ArrayId array = registers(name, own_.m * columns);
    return {
        .rows = static_cast<int>(own_.m),
        .runs = runs,
        .lanes = lanes,
        .team = team_,
        .at = [=, this](Expr row, Expr run) { return b_.vectorAt(array, row * runs + run, lanes); },
        .rowOf =
            [this](Expr row) { return row * teams_ + mod(floorDiv(b_.thread(), team_), teams_); },
        .columnsOf =
            [=, this](Expr run) {
              return firstColumn + (run * team_ + member_) * lanes + kernel::lane(lanes);
            }};
  }

  /// Visits the first word of each chunk. Enough are unrolled to spread the cost of the loop and of
  /// the swizzled addresses, given the thread's `columns`, and the rest loop, to keep the code
  /// small.
  void forEachChunk(const std::string& name, int64_t chunks, int64_t columns,
                    const std::function<void(Expr word)>& body) {
    const int64_t accumulators = own_.m * columns;
    const int64_t unrolled = std::gcd<int64_t>(chunks, accumulators > 32  ? 2
                                                       : accumulators > 8 ? 4
                                                                          : 8);
    b_.loop(name, chunks / unrolled, [&](Expr outer) {
      b_.unroll("chunk", unrolled,
                [&](Expr inner) { body((outer * unrolled + inner) * kChunkWords); });
    });
  }

  static void addProduct(const kernel::Ref& sum, const Vector& lhs, const Vector& rhs) {
    sum = fma(lhs, rhs, sum);
  }
  static Vector floatsAt(const StagedTile& tile, Expr step, Expr line, Expr word, int lanes) {
    return reinterpret(tile.words(step, line, word, lanes), DType::F32);
  }
  kernel::Address weightsAt(Expr row, Expr keys) const {
    const AttentionMemory& memory = staged_.memory;
    return {memory.keys.array, memory.firstWeight + scores.rowOf(row) * memory.weightPitch + keys};
  }

  kernel::Builder& b_;
  const StagedOperands& staged_;
  Tile own_;
  int team_;
  /// In each key group.
  int64_t teams_;
  Expr member_;
  Expr firstKey_;
};

}  // namespace

std::unique_ptr<BlockMatmuls> scalarMatmuls(kernel::Builder& b, const StagedOperands& staged,
                                            const AttentionTiling& tiling) {
  return std::make_unique<ScalarMatmuls>(b, staged, tiling);
}

}  // namespace salicon::cuda
