// Attention on the CPU. A task takes a block of one head's queries against all its keys.
//
// Vectors run along the queries for the scores and their softmax. So only the block of queries is
// transposed, keys and values are read where they are, and no lanes need to be combined.
#include <algorithm>

#include "backend/common/online_softmax.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Ref;
using kernel::Space;
using kernel::Vector;

constexpr int64_t kScratchBytes = 224 << 10;
/// The rows of a tile of scores, and of a tile of results.
constexpr int64_t kKeysInATile = 6;
constexpr int64_t kQueriesInATile = 4;

Expr rowsOf(Value matrices) { return matrices->shape()[matrices->rank() - 2]; }

/// The vectors of queries in a block: as many as the registers and the scratch hold, or 0.
int64_t queryVectors(Value attention, const CpuTarget& target) {
  const int64_t lanes = target.vectorBytes / 4;
  const int64_t rows = upperBound(keyCountOf(attention)) + kKeysInATile +
                       upperBound(attention->operands[0]->shape().back());
  return std::min<int64_t>({target.vectorRegisters / 8,
                            upperBound(ceilDiv(rowsOf(attention), lanes)),
                            kScratchBytes / (rows * target.vectorBytes)});
}

class AttentionCode {
 public:
  AttentionCode(Lowering& lowering, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        anchor_(lowering.group.anchor),
        op_(*anchor_->asComposite<Attention>()),
        lanes_(target.vectorBytes / 4),
        vectors_(queryVectors(anchor_, target)),
        block_(vectors_ * lanes_),
        widthVectors_(
            std::min<int64_t>(target.vectorRegisters / 8, upperBound(ceilDiv(width(), lanes_)))),
        queries_(scratch("queries", upperBound(headSize()) * block_)),
        scores_(scratch("scores", (upperBound(keys()) + kKeysInATile) * block_)),
        rowMax_(scratch("row_max", block_)),
        rowSum_(scratch("row_sum", block_)) {}

  void build() {
    Shape tasks(anchor_->shape().begin(), anchor_->shape().end() - 2);
    tasks.push_back(ceilDiv(rowsOf(anchor_), block_));
    b_.launch(elementCount(tasks));
    head_ = unflatten(b_.task(), tasks);
    firstQuery_ = head_.back() * block_;
    head_.pop_back();

    // A short last block, such as a decoder's one token, would leave the other vectors idle.
    const Expr queries = min(block_, rowsOf(anchor_) - firstQuery_);
    const Expr fitsOneVector = lessEqual(queries, lanes_);
    b_.when(fitsOneVector, [&] { attend(1); });
    b_.when(negate(fitsOneVector), [&] { attend(vectors_); });
    b_.loop("columns", ceilDiv(width(), widthVectors_ * lanes_), [&](Expr columns) {
      b_.loop("queries", ceilDiv(queries, kQueriesInATile), [&](Expr tile) {
        sumValues(tile * kQueriesInATile, columns * widthVectors_ * lanes_);
      });
    });
  }

 private:
  Expr keys() const { return keyCountOf(anchor_); }
  Expr headSize() const { return anchor_->operands[0]->shape().back(); }
  Expr width() const { return anchor_->shape().back(); }

  kernel::ArrayId scratch(const std::string& name, int64_t size) {
    return b_.declare(name, Space::Register, DType::F32, size);
  }
  Ref at(kernel::ArrayId array, Expr row, Expr vector) const {
    return b_.vectorAt(array, row * vectors_ + vector, lanes_);
  }
  Ref rowMax(Expr vector) const { return at(rowMax_, 0, vector); }
  Ref rowSum(Expr vector) const { return at(rowSum_, 0, vector); }

  Coordinates inHead(Expr row, Expr column) const {
    Coordinates position = head_;
    position.insert(position.end(), {row, column});
    return position;
  }

  Vector read(size_t operand, Expr row, Expr column, int lanes, Expr mask = always()) {
    const Value value = anchor_->operands[operand];
    return lowering_.reader.read(value, {positionIn(value, inHead(row, column)), mask, lanes});
  }

  /// Computes the weights, in `scores_`, and the row sums of the first `vectors` of queries.
  void attend(int64_t vectors) {
    transposeQueries(vectors);
    b_.unroll("vector", vectors, [&](Expr v) { rowMax(v) = sinks(v); });
    b_.loop("keys", ceilDiv(keys(), kKeysInATile),
            [&](Expr tile) { scoreKeys(tile * kKeysInATile, vectors); });
    exponentiate(vectors);
  }

  /// Queries and keys past the end repeat the last one, which costs less than masking them.
  void transposeQueries(int64_t vectors) {
    b_.loop("query", vectors * lanes_, [&](Expr query) {
      const Expr row = min(firstQuery_ + query, rowsOf(anchor_) - 1);
      b_.loop("k", headSize(),
              [&](Expr k) { b_.store({queries_, k * block_ + query}, read(0, row, k, 1)); });
    });
  }

  void scoreKeys(Expr firstKey, int64_t vectors) {
    const kernel::ArrayId accumulators = scratch("accumulators", kKeysInATile * block_);
    const auto key = [&](Expr row) { return min(firstKey + row, keys() - 1); };
    const auto forEachAccumulator = [&](const std::function<void(Expr, Expr)>& body) {
      b_.unroll("key", kKeysInATile,
                [&](Expr row) { b_.unroll("vector", vectors, [&](Expr v) { body(row, v); }); });
    };
    forEachAccumulator([&](Expr row, Expr v) { at(accumulators, row, v) = 0; });
    b_.loop("k", headSize(), [&](Expr k) {
      std::vector<Vector> queries(vectors);
      for (int64_t v = 0; v < vectors; ++v) queries[v] = at(queries_, k, v);
      b_.unroll("key", kKeysInATile, [&](Expr row) {
        const Vector element = read(1, key(row), k, lanes_);
        for (int64_t v = 0; v < vectors; ++v) {
          at(accumulators, row, v) = fma(element, queries[v], at(accumulators, row, v));
        }
      });
    });
    forEachAccumulator([&](Expr row, Expr v) {
      const Vector score = masked(scaleAndCap(op_, at(accumulators, row, v)), v, key(row));
      at(scores_, firstKey + row, v) = score;
      // Cheaper than `max`, which passes on a NaN. One reaches the row sum through its own weight.
      const Vector largest = rowMax(v);
      rowMax(v) = select(largest < score, score, largest);
    });
  }

  Vector readAcrossQueries(Value operand, Expr vector, Expr key) {
    const Expr query = firstQuery_ + vector * lanes_ + kernel::lane(lanes_);
    return readBroadcast(lowering_, operand,
                         {inHead(query, key), less(query, rowsOf(anchor_)), lanes_});
  }

  Vector masked(Vector score, Expr vector, Expr key) {
    for (Value mask : masksOf(anchor_))
      score = applyMask(op_, score, readAcrossQueries(mask, vector, key));
    return score;
  }

  /// The score that a row has before any key.
  kernel::Operand sinks(Expr vector) {
    if (!op_.hasSinks) return kHidden;
    return readAcrossQueries(sinksOf(anchor_), vector, 0);
  }

  void exponentiate(int64_t vectors) {
    b_.unroll("vector", vectors, [&](Expr v) {
      rowMax(v) = softmaxShift(rowMax(v));
      rowSum(v) = op_.hasSinks ? kernel::Operand(exp(sinks(v) - rowMax(v))) : 0;
    });
    b_.loop("key", keys(), [&](Expr key) {
      b_.unroll("vector", vectors, [&](Expr v) {
        const Vector score = at(scores_, key, v);
        const Vector weight = exp(score - rowMax(v));
        at(scores_, key, v) = weight;
        rowSum(v) += weight;
      });
    });
  }

  void sumValues(Expr first, Expr firstColumn) {
    const kernel::ArrayId results = scratch("results", kQueriesInATile * widthVectors_ * lanes_);
    const auto accumulator = [&](Expr row, int64_t v) {
      return b_.vectorAt(results, row * widthVectors_ + v, lanes_);
    };
    const auto column = [&](int64_t v) { return firstColumn + v * lanes_ + kernel::lane(lanes_); };
    b_.unroll("query", kQueriesInATile, [&](Expr row) {
      for (int64_t v = 0; v < widthVectors_; ++v) accumulator(row, v) = 0;
    });
    b_.loop("key", keys(), [&](Expr key) {
      std::vector<Vector> values(widthVectors_);
      for (int64_t v = 0; v < widthVectors_; ++v)
        values[v] = read(2, key, column(v), lanes_, less(column(v), width()));
      b_.unroll("query", kQueriesInATile, [&](Expr row) {
        const Vector weight = b_.load({scores_, key * block_ + first + row}, lanes_);
        for (int64_t v = 0; v < widthVectors_; ++v) {
          accumulator(row, v) = fma(weight, values[v], accumulator(row, v));
        }
      });
    });
    b_.unroll("query", kQueriesInATile, [&](Expr row) {
      const Expr query = firstQuery_ + first + row;
      b_.when(less(query, rowsOf(anchor_)), [&] {
        const Vector sum = b_.load({rowSum_, first + row}, lanes_);
        for (int64_t v = 0; v < widthVectors_; ++v) {
          lowering_.writer.write({inHead(query, column(v)), less(column(v), width()), lanes_},
                                 finishAttention(anchor_, accumulator(row, v), sum));
        }
      });
    });
  }

  Lowering& lowering_;
  Builder& b_;
  Value anchor_;
  const Attention& op_;
  int lanes_;
  /// The queries of a task, in vectors and in all.
  int64_t vectors_;
  int64_t block_;
  /// The vectors across a tile of results.
  int64_t widthVectors_;
  /// A row of the block's queries for each index of K, and for each key.
  kernel::ArrayId queries_;
  kernel::ArrayId scores_;
  /// One row each.
  kernel::ArrayId rowMax_;
  kernel::ArrayId rowSum_;

  Coordinates head_;
  Expr firstQuery_;
};

bool suitsAttention(Value composite, const CpuTarget& target) {
  if (!composite->asComposite<Attention>() || computeType(composite->dtype()) != DType::F32)
    return false;
  return std::ranges::all_of(matricesOf(composite),
                             [](Value operand) { return operand->rank() >= 2; }) &&
         upperBound(rowsOf(composite)) >= kQueriesInATile && queryVectors(composite, target) > 0;
}

KernelCandidates attentionCandidates(const KernelRequest& request, const CpuTarget& target) {
  const Value anchor = request.group.anchor;
  if (!anchor || !suitsAttention(anchor, target)) return {};
  // Vectors run along the queries where the masks are read.
  Needs needs = alongLastAxes(anchor);
  for (size_t i = matricesOf(anchor).size(); i < needs.operands.size(); ++i) {
    const int queries = anchor->operands[i]->rank() - 2;
    needs.operands[i].innermost = queries >= 0 ? std::optional(queries) : std::nullopt;
  }
  return {{.needs = std::move(needs)}};
}

void lowerAttention(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  AttentionCode(lowering, target).build();
}

}  // namespace

const Template kAttention{"attention", attentionCandidates, lowerAttention};

}  // namespace salicon::cpu
