// Attention on the CPU. A task takes a block of one head's queries against the keys that the masks
// leave them, in parts that fit the first-level cache, with an online softmax.
//
// Vectors run along the queries for the scores and their softmax. So only the block of queries is
// transposed, keys and values are read where they are, and no lanes need to be combined.
#include <algorithm>
#include <numbers>

#include "backend/common/causality.h"
#include "backend/common/online_softmax.h"
#include "backend/cpu/kernels/one_query.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/shuffles.h"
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
constexpr int64_t kKeysInAPart = 12 * kKeysInATile;

Expr rowsOf(Value matrices) { return matrices->shape()[matrices->rank() - 2]; }

/// The vectors of queries in a block: as many as the registers and the scratch hold, or 0.
int64_t queryVectors(Value attention, const CpuTarget& target) {
  const int64_t lanes = target.vectorBytes / 4;
  const int64_t rows = kKeysInAPart + upperBound(attention->operands[0]->shape().back()) +
                       upperBound(attention->shape().back()) + target.vectorRegisters / 8 * lanes;
  return std::min<int64_t>({target.vectorRegisters / 8,
                            upperBound(ceilDiv(rowsOf(attention), lanes)),
                            kScratchBytes / (rows * target.vectorBytes)});
}

/// `exp` of what is not positive, in two thirds of the instructions. It is 2^n * 2^r for a whole n,
/// and its error grows with -n, where the weight counts for ever less.
Vector weightOf(const Vector& exponent) {
  constexpr int kBias = 127;
  constexpr double kLeast = -kBias * std::numbers::ln2;
  // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
  constexpr double kRounder = 0x1.8p23 + kBias;
  const Vector x = select(exponent < kLeast, kLeast, exponent);
  const Vector rounded = fma(x, std::numbers::log2e, kRounder);
  const Vector r = fma(x, std::numbers::log2e, kRounder - rounded);
  Vector power = fma(r, 0.0013264731, 0.00967151276);
  for (const double term : {0.0555073373, 0.240222421, 0.693146978, 1.0})
    power = fma(power, r, term);
  // At the least, these are the bits of 0.
  return power * bitcast(bitcast(rounded, DType::U32) * (1 << 23), DType::F32);
}

class AttentionCode {
 public:
  AttentionCode(Lowering& lowering, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        target_(target),
        anchor_(lowering.group.anchor),
        op_(*anchor_->asComposite<Attention>()),
        lanes_(target.vectorBytes / 4),
        vectors_(queryVectors(anchor_, target)),
        block_(vectors_ * lanes_),
        widthVectors_(
            std::min<int64_t>(target.vectorRegisters / 8, upperBound(ceilDiv(width(), lanes_)))),
        queries_(scratch("queries", upperBound(ceilDiv(headSize(), lanes_)) * lanes_ * block_)),
        scores_(scratch("scores", kKeysInAPart * block_)),
        results_(scratch("results", block_ * resultPitch() * lanes_)),
        rowMax_(scratch("row_max", block_)),
        rowSum_(scratch("row_sum", block_)),
        rescale_(scratch("rescale", block_)) {}

  void build() {
    Shape tasks(anchor_->shape().begin(), anchor_->shape().end() - 2);
    const Expr blocks = ceilDiv(rowsOf(anchor_), block_);
    tasks.push_back(blocks);
    b_.launch(elementCount(tasks));
    head_ = unflatten(b_.task(), tasks);
    // Under a causal mask the last queries take longest, so they start first.
    firstQuery_ = (blocks - 1 - head_.back()) * block_;
    head_.pop_back();

    const Expr queries = min(block_, rowsOf(anchor_) - firstQuery_);
    const Expr areFew = lessEqual(queries, lanes_ / 4);
    b_.when(areFew, [&] {
      b_.loop("query", queries, [&](Expr query) {
        Coordinates position = head_;
        position.push_back(firstQuery_ + query);
        attendOneQuery(lowering_, position, target_);
      });
    });
    b_.when(negate(areFew), [&] { attend(queries); });
  }

 private:
  Expr keys() const { return keyCountOf(anchor_); }
  Expr headSize() const { return anchor_->operands[0]->shape().back(); }
  Expr width() const { return anchor_->shape().back(); }
  Expr columnTiles() const { return ceilDiv(width(), widthVectors_ * lanes_); }
  /// In vectors.
  int64_t resultPitch() const { return upperBound(columnTiles()) * widthVectors_; }

  kernel::ArrayId scratch(const std::string& name, int64_t size) {
    return b_.declare(name, Space::Register, DType::F32, size);
  }
  Ref at(kernel::ArrayId array, Expr row, Expr vector) const {
    return b_.vectorAt(array, row * vectors_ + vector, lanes_);
  }
  Ref rowMax(Expr vector) const { return at(rowMax_, 0, vector); }
  Ref rowSum(Expr vector) const { return at(rowSum_, 0, vector); }
  Ref result(Expr query, Expr vector) const {
    return b_.vectorAt(results_, query * resultPitch() + vector, lanes_);
  }

  Coordinates inHead(Expr row, Expr column) const {
    Coordinates position = head_;
    position.insert(position.end(), {row, column});
    return position;
  }

  Vector read(size_t operand, Expr row, Expr column, int lanes, Expr mask = always()) {
    const Value value = anchor_->operands[operand];
    return lowering_.reader.read(value, {positionIn(value, inHead(row, column)), mask, lanes});
  }

  void attend(Expr queries) {
    // A short last block would leave the other vectors idle.
    const Expr fitsOneVector = lessEqual(queries, lanes_);
    const auto withVectors = [&](const std::function<void(int64_t vectors)>& body) {
      b_.when(fitsOneVector, [&] { body(1); });
      b_.when(negate(fitsOneVector), [&] { body(vectors_); });
    };
    const Expr tiles = ceilDiv(queries, kQueriesInATile);
    withVectors([&](int64_t vectors) { start(vectors); });
    b_.loop("result", tiles * kQueriesInATile * resultPitch(), [&](Expr v) { result(0, v) = 0; });

    const IndexRange own{firstQuery_, firstQuery_ + queries};
    const IndexRange seen = keysSeenBy(anchor_, own);
    b_.loop("part", ceilDiv(seen.end - seen.first, kKeysInAPart), [&](Expr part) {
      const Expr first = b_.bind("first_key", seen.first + part * kKeysInAPart, keys());
      const Expr count = min(kKeysInAPart, seen.end - first);
      withVectors([&](int64_t vectors) {
        b_.unroll("vector", vectors, [&](Expr v) { at(rescale_, 0, v) = rowMax(v); });
        b_.loop("keys", ceilDiv(count, kKeysInATile),
                [&](Expr tile) { scoreKeys(own, first, tile * kKeysInATile, vectors); });
        exponentiate(count, vectors);
      });
      b_.loop("columns", columnTiles(), [&](Expr columns) {
        b_.loop("queries", tiles, [&](Expr tile) {
          addValues(first, count, tile * kQueriesInATile, columns * widthVectors_);
        });
      });
    });
    b_.loop("query", queries, [&](Expr query) { write(query); });
  }

  void start(int64_t vectors) {
    transposeQueries(vectors);
    b_.unroll("vector", vectors, [&](Expr v) {
      // The score that a row has before any key.
      const Vector sinks = op_.hasSinks
                               ? readBroadcast(lowering_, sinksOf(anchor_), acrossQueries(v, 0))
                               : b_.literal(Scalar::of(DType::F32, kHidden), lanes_);
      rowMax(v) = sinks;
      rowSum(v) = exp(sinks - softmaxShift(sinks));
    });
  }

  /// Queries and keys past the end repeat the last one, which costs less than masking them.
  void transposeQueries(int64_t vectors) {
    b_.loop("vector", vectors, [&](Expr v) {
      b_.loop("tile", ceilDiv(headSize(), lanes_), [&](Expr tile) {
        const Expr k = tile * lanes_ + kernel::lane(lanes_);
        Vectors rows;
        for (int i = 0; i < lanes_; ++i) {
          const Expr row = min(firstQuery_ + v * lanes_ + i, rowsOf(anchor_) - 1);
          rows.push_back(read(0, row, k, lanes_, less(k, headSize())));
        }
        for (int i = 0; const Vector& column : transposeSquare(rows))
          at(queries_, tile * lanes_ + i++, v) = column;
      });
    });
  }

  /// `place` is that of the tile's first key in the part.
  void scoreKeys(const IndexRange& own, Expr firstOfPart, Expr place, int64_t vectors) {
    const Expr firstKey = firstOfPart + place;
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
      at(accumulators, row, v) = scaleAndCap(op_, at(accumulators, row, v));
    });
    for (Value mask : masksOf(anchor_)) {
      b_.when(negate(leavesUnchanged(mask, own, {firstKey, firstKey + kKeysInATile})), [&] {
        forEachAccumulator([&](Expr row, Expr v) {
          const Vector elements = readMask(lowering_, mask, acrossQueries(v, key(row)));
          at(accumulators, row, v) = applyMask(op_, at(accumulators, row, v), elements);
        });
      });
    }
    forEachAccumulator([&](Expr row, Expr v) {
      const Vector score = at(accumulators, row, v);
      at(scores_, place + row, v) = score;
      // Cheaper than `max`, which passes on a NaN. One reaches the row sum through its own weight.
      const Vector largest = rowMax(v);
      rowMax(v) = select(largest < score, score, largest);
    });
  }

  MaskedIndex acrossQueries(Expr vector, Expr key) const {
    const Expr query = firstQuery_ + vector * lanes_ + kernel::lane(lanes_);
    return {inHead(query, key), less(query, rowsOf(anchor_)), lanes_};
  }

  /// Makes weights of a part's scores, and of the old row max in `rescale_` a factor for the sums.
  void exponentiate(Expr count, int64_t vectors) {
    Vectors shifts;
    for (int64_t v = 0; v < vectors; ++v) {
      shifts.push_back(softmaxShift(rowMax(v)));
      const Vector rescale = exp(at(rescale_, 0, v) - shifts[v]);
      at(rescale_, 0, v) = rescale;
      rowSum(v) *= rescale;
    }
    b_.loop("key", count, [&](Expr key) {
      for (int64_t v = 0; v < vectors; ++v) {
        const Vector weight = weightOf(at(scores_, key, v) - shifts[v]);
        at(scores_, key, v) = weight;
        rowSum(v) += weight;
      }
    });
  }

  void addValues(Expr firstKey, Expr count, Expr firstQuery, Expr firstVector) {
    const kernel::ArrayId tile = scratch("tile", kQueriesInATile * widthVectors_ * lanes_);
    const auto accumulator = [&](Expr row, int64_t v) {
      return b_.vectorAt(tile, row * widthVectors_ + v, lanes_);
    };
    b_.unroll("query", kQueriesInATile, [&](Expr row) {
      const Vector rescale = b_.load({rescale_, firstQuery + row}, lanes_);
      for (int64_t v = 0; v < widthVectors_; ++v)
        accumulator(row, v) = result(firstQuery + row, firstVector + v) * rescale;
    });
    b_.loop("key", count, [&](Expr key) {
      Vectors values;
      for (int64_t v = 0; v < widthVectors_; ++v) {
        const Expr column = (firstVector + v) * lanes_ + kernel::lane(lanes_);
        values.push_back(read(2, firstKey + key, column, lanes_, less(column, width())));
      }
      b_.unroll("query", kQueriesInATile, [&](Expr row) {
        const Vector weight = b_.load({scores_, key * block_ + firstQuery + row}, lanes_);
        for (int64_t v = 0; v < widthVectors_; ++v) {
          accumulator(row, v) = fma(weight, values[v], accumulator(row, v));
        }
      });
    });
    b_.unroll("query", kQueriesInATile, [&](Expr row) {
      for (int64_t v = 0; v < widthVectors_; ++v)
        result(firstQuery + row, firstVector + v) = accumulator(row, v);
    });
  }

  void write(Expr query) {
    const Vector sum = b_.load({rowSum_, query}, lanes_);
    b_.loop("vector", ceilDiv(width(), lanes_), [&](Expr v) {
      const Expr column = v * lanes_ + kernel::lane(lanes_);
      lowering_.writer.write({inHead(firstQuery_ + query, column), less(column, width()), lanes_},
                             finishAttention(anchor_, result(query, v), sum));
    });
  }

  Lowering& lowering_;
  Builder& b_;
  const CpuTarget& target_;
  Value anchor_;
  const Attention& op_;
  int lanes_;
  /// The queries of a task, in vectors and in all.
  int64_t vectors_;
  int64_t block_;
  /// The vectors across a tile of results.
  int64_t widthVectors_;
  /// A row of the block's queries for each index of K, and for each key of a part.
  kernel::ArrayId queries_;
  kernel::ArrayId scores_;
  /// A row for each query.
  kernel::ArrayId results_;
  /// One row each.
  kernel::ArrayId rowMax_;
  kernel::ArrayId rowSum_;
  kernel::ArrayId rescale_;

  Coordinates head_;
  Expr firstQuery_;
};

bool suitsAttention(Value composite, const CpuTarget& target) {
  if (!composite->asComposite<Attention>() || computeType(composite->dtype()) != DType::F32)
    return false;
  return std::ranges::all_of(matricesOf(composite),
                             [](Value operand) { return operand->rank() >= 2; }) &&
         queryVectors(composite, target) > 0;
}

KernelCandidates attentionCandidates(const KernelRequest& request, const CpuTarget& target) {
  const Value anchor = request.group.anchor;
  if (!anchor || !suitsAttention(anchor, target)) return {};
  Needs needs = alongLastAxes(anchor);
  if (upperBound(rowsOf(anchor)) <= target.vectorBytes / 16) {
    // One query reads each key once, whichever way they lie.
    needs.operands[1].innermost.reset();
    return {{.needs = std::move(needs)}};
  }
  // In a block, vectors run along the queries where the masks are read.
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
