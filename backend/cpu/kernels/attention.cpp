// Attention on the CPU. A task takes a block of one head's queries against the keys that the masks
// leave them, in parts that fit the first-level cache, with an online softmax.
#include <algorithm>

#include "backend/common/causality.h"
#include "backend/common/online_softmax.h"
#include "backend/cpu/kernels/attention_tiles.h"
#include "backend/cpu/kernels/one_query.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/shuffles.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

using kernel::Ref;
using kernel::Vector;

int64_t queryVectors(Value attention, const CpuTarget& target) {
  return vectorsInABlock(rowsOf(attention),
                         kRowsInAPart + upperBound(attention->operands[0]->shape().back()) +
                             upperBound(attention->shape().back()),
                         target);
}

class AttentionCode {
 public:
  AttentionCode(Lowering& lowering, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        target_(target),
        anchor_(lowering.group.anchor),
        op_(attentionOf(anchor_)),
        lanes_(target.vectorBytes / 4),
        vectors_(queryVectors(anchor_, target)),
        tiles_(lowering, vectors_, target),
        queries_(tiles_.declareTransposed("queries", anchor_->operands[0])),
        scores_(tiles_.declareRows("scores", kRowsInAPart)),
        results_(tiles_.declareSums(width())),
        rowMax_(tiles_.declareRows("row_max", 1)),
        rowSum_(tiles_.declareRows("row_sum", 1)),
        rescale_(tiles_.declareRows("rescale", 1)) {}

  void build() {
    firstQuery_ =
        tiles_.launch({anchor_->shape().begin(), anchor_->shape().end() - 2}, rowsOf(anchor_));
    const Expr queries = min(vectors_ * lanes_, rowsOf(anchor_) - firstQuery_);
    const Expr areFew = lessEqual(queries, lanes_ / 4);
    b_.when(areFew, [&] {
      b_.loop("query", queries, [&](Expr query) {
        Coordinates position = tiles_.head();
        position.push_back(firstQuery_ + query);
        attendOneQuery(lowering_, position, target_);
      });
    });
    b_.when(negate(areFew), [&] { attend(queries); });
  }

 private:
  Expr keys() const { return keyCountOf(anchor_); }
  Expr width() const { return anchor_->shape().back(); }

  Ref at(kernel::ArrayId array, Expr row, Expr vector) const {
    return tiles_.at(array, row, vector);
  }
  Ref rowMax(Expr vector) const { return at(rowMax_, 0, vector); }
  Ref rowSum(Expr vector) const { return at(rowSum_, 0, vector); }

  void attend(Expr queries) {
    // A short last block would leave the other vectors idle.
    const Expr fitsOneVector = lessEqual(queries, lanes_);
    const auto withVectors = [&](const std::function<void(int64_t vectors)>& body) {
      b_.when(fitsOneVector, [&] { body(1); });
      b_.when(negate(fitsOneVector), [&] { body(vectors_); });
    };
    withVectors([&](int64_t vectors) { start(vectors); });
    tiles_.clear(results_, queries);

    const IndexRange own{firstQuery_, firstQuery_ + queries};
    const IndexRange seen = keysSeenBy(anchor_, own);
    b_.loop("part", ceilDiv(seen.end - seen.first, kRowsInAPart), [&](Expr part) {
      const Expr first = b_.bind("first_key", seen.first + part * kRowsInAPart, keys());
      const Expr count = min(kRowsInAPart, seen.end - first);
      withVectors([&](int64_t vectors) {
        b_.unroll("vector", vectors, [&](Expr v) { at(rescale_, 0, v) = rowMax(v); });
        b_.loop("keys", ceilDiv(count, kRowsOfScores),
                [&](Expr tile) { scoreKeys(own, first, tile * kRowsOfScores, vectors); });
        exponentiate(count, vectors);
      });
      tiles_.addWeighted(results_, queries, scores_, anchor_->operands[2], first, count, rescale_);
    });
    b_.loop("query", queries, [&](Expr query) { write(query); });
  }

  void start(int64_t vectors) {
    tiles_.transpose(anchor_->operands[0], firstQuery_, vectors, queries_);
    b_.unroll("vector", vectors, [&](Expr v) {
      // The score that a row has before any key.
      const Vector sinks = op_.hasSinks
                               ? readBroadcast(lowering_, sinksOf(anchor_), acrossQueries(v, 0))
                               : b_.literal(Scalar::of(DType::F32, kHidden), lanes_);
      rowMax(v) = sinks;
      rowSum(v) = exp(sinks - softmaxShift(sinks));
    });
  }

  /// `place` is that of the tile's first key in the part.
  void scoreKeys(const IndexRange& own, Expr firstOfPart, Expr place, int64_t vectors) {
    const Expr firstKey = firstOfPart + place;
    const kernel::ArrayId accumulators =
        tiles_.multiply(queries_, anchor_->operands[1], firstKey, vectors);
    const auto key = [&](Expr row) { return min(firstKey + row, keys() - 1); };
    tiles_.forEachProduct(vectors, [&](Expr row, Expr v) {
      at(accumulators, row, v) = scaleAndCap(op_, at(accumulators, row, v));
    });
    for (Value mask : masksOf(anchor_)) {
      b_.when(negate(leavesUnchanged(mask, own, {firstKey, firstKey + kRowsOfScores})), [&] {
        tiles_.forEachProduct(vectors, [&](Expr row, Expr v) {
          const Vector elements = readMask(lowering_, mask, acrossQueries(v, key(row)));
          at(accumulators, row, v) = applyMask(op_, at(accumulators, row, v), elements);
        });
      });
    }
    tiles_.forEachProduct(vectors, [&](Expr row, Expr v) {
      const Vector score = at(accumulators, row, v);
      at(scores_, place + row, v) = score;
      // Cheaper than `max`, which passes on a NaN. One reaches the row sum through its own weight.
      const Vector largest = rowMax(v);
      rowMax(v) = select(largest < score, score, largest);
    });
  }

  MaskedIndex acrossQueries(Expr vector, Expr key) const {
    const Expr query = firstQuery_ + vector * lanes_ + kernel::lane(lanes_);
    return {inHead(tiles_.head(), query, key), less(query, rowsOf(anchor_)), lanes_};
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

  void write(Expr query) {
    const Vector sum = b_.load({rowSum_, query}, lanes_);
    b_.loop("vector", ceilDiv(width(), lanes_), [&](Expr v) {
      const Expr column = v * lanes_ + kernel::lane(lanes_);
      lowering_.writer.write(
          {inHead(tiles_.head(), firstQuery_ + query, column), less(column, width()), lanes_},
          finishAttention(anchor_, tiles_.at(results_, query, v), sum));
    });
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  const CpuTarget& target_;
  Value anchor_;
  const Attention& op_;
  int lanes_;
  /// The queries of a task.
  int64_t vectors_;
  AttentionTiles tiles_;
  /// A row of the block's queries for each index of K, and for each key of a part.
  kernel::ArrayId queries_;
  kernel::ArrayId scores_;
  AttentionTiles::Sums results_;
  /// One row each.
  kernel::ArrayId rowMax_;
  kernel::ArrayId rowSum_;
  kernel::ArrayId rescale_;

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
