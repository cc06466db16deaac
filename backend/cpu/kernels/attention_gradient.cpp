// The backward pass of attention on the CPU. A task takes a block of its own rows against the other
// rows, a part at a time, so that no more than that part's scores exist.
#include <map>

#include "backend/common/attention_backward.h"
#include "backend/cpu/kernels/attention_tiles.h"
#include "backend/cpu/kernels/shuffles.h"
#include "backend/cpu/kernels/templates.h"
#include "ir/graph/viewed.h"

namespace salicon::cpu {
namespace {

using kernel::ArrayId;
using kernel::Vector;

/// Whether a mask is stored, with an element for each query and key.
bool isTable(Value mask) {
  const Coordinates position = anyPosition(mask->shape());
  if (mask->rank() < 2 || conditionOf(mask, position)) return false;
  const Expr index = Viewed(mask).sourceIndex(position);
  return std::ranges::all_of(std::span(position).last(2),
                             [&](Expr it) { return it != 0 && index.dependsOn(it); });
}

int64_t ownVectors(Value node, const CpuTarget& target) {
  const AttentionBackward pass(node);
  int64_t floats =
      std::ranges::count_if(masksOf(node), isTable) * (kRowsInAPart + target.vectorBytes);
  for (int which = 0; which < pass.products(); ++which)
    floats += kRowsInAPart + 2 * upperBound(pass.widthOf(which)) + 2 * int64_t{target.vectorBytes};
  return vectorsInABlock(rowsOf(pass.own(0)), floats, target);
}

class AttentionGradientCode {
 public:
  AttentionGradientCode(Lowering& lowering, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        pass_(lowering.group.anchor),
        lanes_(target.vectorBytes / 4),
        vectors_(ownVectors(lowering.group.anchor, target)),
        tiles_(lowering, vectors_, target),
        weights_(tiles_.declareRows("weights", kRowsInAPart)) {}

  void build() {
    const Expr first = tiles_.launch(pass_.heads(), rowsOf(pass_.own(0)));
    own_ = {first, min(first + vectors_ * lanes_, rowsOf(pass_.own(0)))};
    for (int which = 0; which < pass_.products(); ++which) {
      transposed_.push_back(tiles_.declareTransposed("own", pass_.own(which)));
      tiles_.transpose(pass_.own(which), first, vectors_, transposed_.back());
    }
    pass_.isStatistics() ? findStatistics() : findGradients();
  }

 private:
  Expr ownRows(Expr vector) const { return own_.first + vector * lanes_ + kernel::lane(lanes_); }
  Expr otherRow(Expr row) const { return min(row, rowsOf(pass_.other(0)) - 1); }
  MaskedIndex scoresAt(Expr row, Expr vector) const {
    MaskedIndex at = pass_.scoresAt(tiles_.head(), ownRows(vector), otherRow(row), lanes_);
    at.mask = less(ownRows(vector), rowsOf(pass_.own(0)));
    return at;
  }

  void forEachPart(const std::function<void(Expr first, Expr count)>& body) {
    const IndexRange all = pass_.othersOf(own_);
    b_.loop("part", ceilDiv(all.end - all.first, kRowsInAPart), [&](Expr part) {
      const Expr first = b_.bind("first", all.first + part * kRowsInAPart, rowsOf(pass_.other(0)));
      const Expr count = min(kRowsInAPart, all.end - first);
      b_.when(pass_.mayMeet(own_, {first, first + count}), [&] { body(first, count); });
    });
  }

  void multiply(int which, Expr first, Expr count, ArrayId into) {
    b_.loop("rows", ceilDiv(count, kRowsOfScores), [&](Expr tile) {
      const Expr place = tile * kRowsOfScores;
      const ArrayId products =
          tiles_.multiply(transposed_[which], pass_.other(which), first + place, vectors_);
      tiles_.forEachProduct(vectors_, [&](Expr row, Expr v) {
        tiles_.at(into, place + row, v) = tiles_.at(products, row, v);
      });
    });
  }

  void findStatistics() {
    std::vector<kernel::Ref> rowMax;
    std::vector<kernel::Ref> rowSum;
    for (int64_t v = 0; v < vectors_; ++v) {
      rowMax.push_back(b_.variable("row_max", b_.literal(Scalar::of(DType::F32, kHidden), lanes_)));
      rowSum.push_back(b_.variable("row_sum", b_.literal(Scalar::of(DType::F32, 0), lanes_)));
    }
    forEachPart([&](Expr first, Expr count) {
      multiply(0, first, count, weights_);
      for (int64_t v = 0; v < vectors_; ++v) {
        const Vector oldMax = rowMax[v];
        b_.loop("key", count, [&](Expr key) {
          const auto masks = pass_.masksAt(lowering_, scoresAt(first + key, v));
          const Vector score = pass_.scoresOf(tiles_.at(weights_, key, v), masks);
          tiles_.at(weights_, key, v) = score;
          const Vector largest = rowMax[v];
          rowMax[v] = select(largest < score, score, largest);
        });
        const Vector shift = softmaxShift(rowMax[v]);
        rowSum[v] *= exp(oldMax - shift);
        b_.loop("key", count,
                [&](Expr key) { rowSum[v] += weightOf(tiles_.at(weights_, key, v) - shift); });
      }
    });
    for (int64_t v = 0; v < vectors_; ++v)
      pass_.writeStatistics(lowering_, tiles_.head(), ownRows(v), rowMax[v], rowSum[v]);
  }

  /// The forward pass has masks lie along the queries, and here vectors may run along the keys.
  void transposeMasks(Expr first, Expr count) {
    for (Value mask : masksOf(lowering_.group.anchor)) {
      if (!pass_.ownsKeys() || !isTable(mask)) continue;
      const ArrayId staged = masks_[mask] = tiles_.declareRows("mask", kRowsInAPart + lanes_);
      b_.loop("vector", vectors_, [&](Expr v) {
        b_.loop("square", ceilDiv(count, lanes_), [&](Expr square) {
          const Expr queries = first + square * lanes_ + kernel::lane(lanes_);
          Vectors keys;
          for (int i = 0; i < lanes_; ++i) {
            const Expr key = min(own_.first + v * lanes_ + i, rowsOf(pass_.own(0)) - 1);
            const Vector elements = readMask(lowering_, mask,
                                             {inHead(tiles_.head(), queries, key),
                                              less(queries, rowsOf(pass_.other(0))), lanes_});
            keys.push_back(cast(elements, DType::F32));
          }
          for (int i = 0; const Vector& query : transposeSquare(keys))
            tiles_.at(staged, square * lanes_ + i++, v) = query;
        });
      });
    }
  }

  AttentionBackward::Masks masksAt(Expr first, Expr row, Expr vector) {
    AttentionBackward::Masks masks;
    for (Value mask : masksOf(lowering_.group.anchor)) {
      const auto staged = masks_.find(mask);
      if (staged == masks_.end()) {
        masks.push_back(readMask(lowering_, mask, scoresAt(first + row, vector)));
      } else {
        const Vector elements = tiles_.at(staged->second, row, vector);
        masks.push_back(mask->dtype() == DType::Bool ? 0 < elements : elements);
      }
    }
    return masks;
  }

  AttentionBackward::QueryTerms termsAt(Expr row, Expr vector) {
    return pass_.termsOf(lowering_, tiles_.head(), scoresAt(row, vector).at.end()[-2], lanes_);
  }

  /// Returns the part's rows outside which all weights are 0, and so add nothing to a gradient. A
  /// causal mask that is made from an input is known only by that.
  IndexRange findWeights(Expr first, Expr count) {
    multiply(0, first, count, weights_);
    transposeMasks(first, count);
    const kernel::Ref start = b_.variable("start", b_.index(kRowsInAPart, 1));
    const kernel::Ref end = b_.variable("end", b_.index(0, 1));
    b_.loop("row", count, [&](Expr row) {
      Vector sum = b_.literal(Scalar::of(DType::F32, 0), lanes_);
      for (int64_t v = 0; v < vectors_; ++v) {
        const auto terms = termsAt(first + row, v);
        const Vector score = pass_.scoresOf(tiles_.at(weights_, row, v), masksAt(first, row, v));
        const Vector weight = weightOf(score - terms.shift) * terms.factor;
        tiles_.at(weights_, row, v) = weight;
        sum = sum + weight;
      }
      const Vector counts = reduceLanes(Opcode::Or, !(sum == 0));
      const Vector here = b_.index(row, 1);
      start = select(counts & (here < start), here, start);
      end = select(counts, here + 1, end);
    });
    return {b_.bind("start", start.load(), kRowsInAPart + 1),
            b_.bind("end", end.load(), kRowsInAPart + 1)};
  }

  void findGradients() {
    const Expr rows = own_.end - own_.first;
    const ArrayId slopes = tiles_.declareRows("slopes", kRowsInAPart);
    std::vector<AttentionTiles::Sums> sums;
    for (int which = 0; which < pass_.gradients(); ++which)
      tiles_.clear(sums.emplace_back(tiles_.declareSums(pass_.widthOf(which))), rows);

    forEachPart([&](Expr partStart, Expr partRows) {
      const IndexRange weighty = findWeights(partStart, partRows);
      const Expr count = weighty.end - weighty.first;
      b_.when(less(0, count), [&] {
        const Expr first = b_.bind("first", partStart + weighty.first, rowsOf(pass_.other(0)));
        multiply(1, first, count, slopes);
        b_.loop("row", count, [&](Expr row) {
          const Expr inPart = b_.bind("in_part", weighty.first + row, kRowsInAPart);
          for (int64_t v = 0; v < vectors_; ++v) {
            const Vector weight = tiles_.at(weights_, inPart, v);
            tiles_.at(weights_, row, v) = weight;
            tiles_.at(slopes, row, v) =
                pass_.slopesOf(weight, tiles_.at(slopes, row, v), termsAt(first + row, v),
                               masksAt(partStart, inPart, v));
          }
        });
        for (int which = 0; which < pass_.gradients(); ++which) {
          tiles_.addWeighted(sums[which], rows, which == 0 ? slopes : weights_, pass_.other(which),
                             first, count);
        }
      });
    });
    for (int which = 0; which < pass_.gradients(); ++which) {
      b_.loop("row", rows, [&](Expr row) {
        b_.loop("vector", ceilDiv(pass_.widthOf(which), lanes_), [&](Expr v) {
          pass_.writeGradient(lowering_, tiles_.head(), which, own_.first + row,
                              v * lanes_ + kernel::lane(lanes_), tiles_.at(sums[which], row, v));
        });
      });
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  AttentionBackward pass_;
  int lanes_;
  int64_t vectors_;
  AttentionTiles tiles_;
  /// A part's products, then its scores and then their weights.
  ArrayId weights_;
  std::vector<ArrayId> transposed_;
  std::map<Value, ArrayId> masks_;
  IndexRange own_;
};

KernelCandidates attentionGradientCandidates(const KernelRequest& request,
                                             const CpuTarget& target) {
  if (!AttentionBackward::takes(request.group.anchor)) return {};
  if (ownVectors(request.group.anchor, target) == 0) return {};
  return {{.needs = AttentionBackward(request.group.anchor).needs()}};
}

void lowerAttentionGradient(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  AttentionGradientCode(lowering, target).build();
}

}  // namespace

const Template kAttentionGradient{"attention_gradient", attentionGradientCandidates,
                                  lowerAttentionGradient};

}  // namespace salicon::cpu
