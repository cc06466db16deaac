// Attention for one query. Memory bounds it, so each key and each value is read once, in vectors
// along its memory. The scores' vectors run along the keys.
#include "backend/cpu/kernels/one_query.h"

#include "backend/common/causality.h"
#include "backend/common/online_softmax.h"
#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/shuffles.h"

namespace salicon::cpu {
namespace {

using kernel::Ref;
using kernel::Vector;

/// The keys whose scores are held at once.
constexpr int64_t kKeysOfAPart = 256;
constexpr int64_t kKeysAhead = 16;
/// So many sums keep the multipliers busy.
constexpr int64_t kMostWidthVectors = 8;

class OneQuery {
 public:
  OneQuery(Lowering& lowering, Coordinates query, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        anchor_(lowering.group.anchor),
        op_(*anchor_->asComposite<Attention>()),
        position_(std::move(query)),
        lanes_(target.vectorBytes / 4),
        widthVectors_(std::min(kMostWidthVectors, upperBound(vectorsIn(width())))),
        query_(scratch("query", upperBound(vectorsIn(headSize())))),
        scores_(scratch("scores", kKeysOfAPart / lanes_)),
        results_(scratch("results", upperBound(columnTiles()) * widthVectors_)) {}

  void build() {
    b_.loop("k", vectorsIn(headSize()), [&](Expr v) {
      vectorAt(query_, v) = readOrZero(0, position_.back(), lanesOf(v), headSize());
    });
    b_.loop("column", columnTiles() * widthVectors_, [&](Expr v) { vectorAt(results_, v) = 0; });
    const Vector sink = op_.hasSinks ? readBroadcast(lowering_, sinksOf(anchor_), {at(0)})
                                     : b_.literal(Scalar::of(DType::F32, kHidden), 1);
    const Ref rowMax = b_.variable("row_max", sink);
    const Ref rowSum = b_.variable("row_sum", exp(sink - softmaxShift(sink)));

    const IndexRange seen = keysSeenBy(anchor_, {position_.back(), position_.back() + 1});
    b_.loop("part", ceilDiv(seen.end - seen.first, kKeysOfAPart), [&](Expr part) {
      const Expr first = b_.bind("first_key", seen.first + part * kKeysOfAPart, keys());
      const Expr count = min(kKeysOfAPart, seen.end - first);
      const Vector oldMax = rowMax;
      const Vector newMax = score(first, count, oldMax);
      const Vector shift = softmaxShift(newMax);
      const Vector rescale = exp(oldMax - shift);
      const Vector partSum = exponentiate(count, shift);
      rowMax = newMax;
      rowSum = fma(rowSum, rescale, partSum);
      b_.loop("columns", columnTiles(), [&](Expr tile) { addValues(first, count, tile, rescale); });
    });

    b_.loop("column", vectorsIn(width()), [&](Expr v) {
      lowering_.writer.write({at(lanesOf(v)), less(lanesOf(v), width()), lanes_},
                             finishAttention(anchor_, vectorAt(results_, v), rowSum));
    });
  }

 private:
  Expr keys() const { return keyCountOf(anchor_); }
  Expr headSize() const { return anchor_->operands[0]->shape().back(); }
  Expr width() const { return anchor_->shape().back(); }
  Expr vectorsIn(Expr count) const { return ceilDiv(count, lanes_); }
  Expr columnTiles() const { return ceilDiv(width(), widthVectors_ * lanes_); }
  Expr lanesOf(Expr vector) const { return vector * lanes_ + kernel::lane(lanes_); }

  kernel::ArrayId scratch(const std::string& name, int64_t vectors) {
    return b_.declare(name, kernel::Space::Register, DType::F32, vectors * lanes_);
  }
  Ref vectorAt(kernel::ArrayId array, Expr index) const {
    return b_.vectorAt(array, index, lanes_);
  }
  Vector filled(double value) const { return b_.literal(Scalar::of(DType::F32, value), lanes_); }

  Coordinates at(Expr last) const {
    Coordinates position = position_;
    position.push_back(last);
    return position;
  }

  MaskedIndex inMatrix(size_t operand, Expr row, Expr column, Expr mask) const {
    Coordinates position = at(column);
    position.end()[-2] = row;
    return {positionIn(anchor_->operands[operand], position), mask, lanes_};
  }

  Vector readOrZero(size_t operand, Expr row, Expr columns, Expr extent) {
    return lowering_.reader.readOr(anchor_->operands[operand],
                                   inMatrix(operand, row, columns, less(columns, extent)), 0);
  }

  /// Whether the keys were given transposed.
  bool keysAreNeighbours() const {
    const Expr lane = kernel::lane(lanes_);
    const auto address = lowering_.reader.locate(anchor_->operands[1], inMatrix(1, lane, 0, 1));
    return address && strideOf(address->offset, lane) == 1;
  }

  /// Asks for a row of the keys or of the values. A cache comes from main memory in each run.
  void prefetch(size_t operand, Expr key) {
    constexpr int64_t kMostElements = 256;
    const Expr lane = kernel::lane(lanes_);
    const Value matrices = anchor_->operands[operand];
    const auto row = lowering_.reader.locate(matrices, inMatrix(operand, key, lane, 1));
    if (!row || strideOf(row->offset, lane) != 1) return;
    prefetchRun(b_, {row->array, substitute(row->offset, lane, 0)},
                std::min(upperBound(matrices->shape().back()), kMostElements));
  }

  /// Of the query with a vector of keys. Those past the last give anything.
  Vector productsWith(Expr firstKey) {
    if (keysAreNeighbours()) {
      const Expr key = firstKey + kernel::lane(lanes_);
      const Ref products = b_.variable("products", filled(0));
      b_.loop("k", headSize(), [&](Expr k) {
        const Vector elements =
            lowering_.reader.read(anchor_->operands[1], inMatrix(1, key, k, less(key, keys())));
        products = fma(elements, b_.load({query_, k}, lanes_), products);
      });
      return products;
    }
    // A key at a time, so that memory is read forwards.
    constexpr int64_t kUnrolledVectors = 8;
    Vectors partial;
    for (int i = 0; i < lanes_; ++i) {
      prefetch(1, firstKey + i + kKeysAhead);
      prefetch(2, firstKey + i);
      const Ref sum = b_.variable("products", filled(0));
      b_.loopNest("k", {vectorsIn(headSize())}, kUnrolledVectors, [&](const Coordinates& v) {
        const Vector key = readOrZero(1, min(firstKey + i, keys() - 1), lanesOf(v[0]), headSize());
        sum = fma(key, vectorAt(query_, v[0]), sum);
      });
      partial.push_back(sum);
    }
    return sumOfEach(partial);
  }

  /// Returns the new row max. A NaN is left out of that, and reaches the sum by its own weight.
  Vector score(Expr first, Expr count, const Vector& oldMax) {
    const Ref largest = b_.variable("largest", broadcast(oldMax, lanes_));
    b_.loop("keys", vectorsIn(count), [&](Expr v) {
      Vector scores = scaleAndCap(op_, productsWith(first + v * lanes_));
      const MaskedIndex index{at(first + lanesOf(v)), less(lanesOf(v), count), lanes_};
      for (Value mask : masksOf(anchor_))
        scores = applyMask(op_, scores, readMask(lowering_, mask, index));
      scores = select(index.mask, scores, kHidden);
      vectorAt(scores_, v) = scores;
      const Vector before = largest;
      largest = select(before < scores, scores, before);
    });
    return reduceLanes(Opcode::Max, largest);
  }

  /// Makes weights of the scores, and returns their sum.
  Vector exponentiate(Expr count, const Vector& shift) {
    const Ref sum = b_.variable("sum", filled(0));
    b_.loop("keys", vectorsIn(count), [&](Expr v) {
      const Vector weights = exp(vectorAt(scores_, v) - shift);
      vectorAt(scores_, v) = weights;
      sum += weights;
    });
    return reduceLanes(Opcode::Add, sum);
  }

  void addValues(Expr first, Expr count, Expr tile, const Vector& rescale) {
    const kernel::ArrayId accumulators = scratch("accumulators", widthVectors_);
    const auto result = [&](Expr v) { return vectorAt(results_, tile * widthVectors_ + v); };
    b_.unroll("v", widthVectors_, [&](Expr v) { vectorAt(accumulators, v) = result(v) * rescale; });
    b_.loop("key", count, [&](Expr key) {
      const Vector weight = b_.load({scores_, key}, lanes_);
      for (int64_t v = 0; v < widthVectors_; ++v) {
        const Vector values =
            readOrZero(2, first + key, lanesOf(tile * widthVectors_ + v), width());
        vectorAt(accumulators, v) = fma(weight, values, vectorAt(accumulators, v));
      }
    });
    b_.unroll("v", widthVectors_, [&](Expr v) { result(v) = vectorAt(accumulators, v); });
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Value anchor_;
  const Attention& op_;
  Coordinates position_;
  int lanes_;
  /// The vectors of results that are summed at once.
  int64_t widthVectors_;
  kernel::ArrayId query_;
  kernel::ArrayId scores_;
  kernel::ArrayId results_;
};

}  // namespace

void attendOneQuery(Lowering& lowering, const Coordinates& query, const CpuTarget& target) {
  OneQuery(lowering, query, target).build();
}

}  // namespace salicon::cpu
