#include "backend/common/attention_backward.h"

#include "backend/common/kernel_template.h"

namespace salicon {

using kernel::Vector;

AttentionBackward::AttentionBackward(Value node)
    : node_(node), part_(node->asComposite<AttentionGradient>()->part) {}

bool AttentionBackward::takes(Value node) {
  return node && node->asComposite<AttentionGradient>() && node->dtype() == DType::F32 &&
         keyCountOf(node).bounds().max > 0;
}

Value AttentionBackward::matrix(bool ofKeys, int which) const {
  if (ofKeys) return node_->operands[1 + which];
  return which == 0 ? node_->operands[0] : node_->operands.end()[-2];
}

Needs AttentionBackward::needs() const {
  Needs needs = alongLastAxes(node_);
  // The forward pass decides how the masks lie.
  for (size_t i = 0; i < masksOf(node_).size(); ++i)
    needs.operands[matricesOf(node_).size() + i].innermost.reset();
  return needs;
}

IndexRange AttentionBackward::othersOf(const IndexRange& own) const {
  if (ownsKeys()) return {0, rowsOf(other(0))};
  const IndexRange seen = keysSeenBy(node_, own);
  return {min(seen.first, seen.end), seen.end};
}

Expr AttentionBackward::mayMeet(const IndexRange& own, const IndexRange& others) const {
  if (!ownsKeys()) return always();
  const IndexRange seen = keysSeenBy(node_, others);
  return both(less(own.first, seen.end), less(seen.first, own.end));
}

MaskedIndex AttentionBackward::scoresAt(const Coordinates& head, Expr own, Expr other,
                                        int lanes) const {
  return {ownsKeys() ? inHead(head, other, own) : inHead(head, own, other),
          both(less(own, rowsOf(this->own(0))), less(other, rowsOf(this->other(0)))), lanes};
}

AttentionBackward::Masks AttentionBackward::masksAt(Lowering& lowering,
                                                    const MaskedIndex& at) const {
  Masks masks;
  for (Value mask : masksOf(node_)) masks.push_back(readMask(lowering, mask, at));
  return masks;
}

Vector AttentionBackward::scoresOf(const Vector& products, const Masks& masks) const {
  const Attention& op = attentionOf(node_);
  Vector scores = products * op.scale;
  for (const Vector& mask : masks) scores = applyMask(op, scores, mask);
  return scores;
}

AttentionBackward::QueryTerms AttentionBackward::termsOf(Lowering& lowering,
                                                         const Coordinates& head, Expr queries,
                                                         int lanes) const {
  const Expr isInside = less(queries, rowsOf(node_->operands[0]));
  const auto statistic = [&](int row) {
    return lowering.reader.read(node_->operands.end()[-3],
                                {inHead(head, row, queries), isInside, lanes});
  };
  Coordinates position = head;
  position.push_back(queries);
  return {statistic(0), statistic(1),
          lowering.reader.read(node_->operands.back(), {position, isInside, lanes})};
}

Vector AttentionBackward::slopesOf(const Vector& weights, const Vector& byWeights,
                                   const QueryTerms& terms, const Masks& masks) const {
  Vector slopes = weights * (byWeights - terms.dot);
  // A key that has a finite score in place of its own has weight where all its query's keys have.
  for (const Vector& mask : masks) {
    if (mask.dtype == DType::Bool && attentionOf(node_).masked != kHidden)
      slopes = select(mask, slopes, 0);
  }
  return slopes;
}

void AttentionBackward::writeGradient(Lowering& lowering, const Coordinates& head, int which,
                                      Expr row, Expr columns, const Vector& sums) const {
  const Expr isInside = both(less(row, rowsOf(own(0))), less(columns, widthOf(which)));
  lowering.writer.write(
      {inHead(head, row, which == 0 ? columns : widthOf(0) + columns), isInside, sums.lanes},
      which == 0 ? sums * attentionOf(node_).scale : sums);
}

void AttentionBackward::writeStatistics(Lowering& lowering, const Coordinates& head, Expr queries,
                                        const Vector& rowMax, const Vector& rowSum) const {
  const Expr isInside = less(queries, rowsOf(own(0)));
  lowering.writer.write({inHead(head, 0, queries), isInside, rowMax.lanes}, softmaxShift(rowMax));
  const Vector inverse = 1 / rowSum;
  lowering.writer.write({inHead(head, 1, queries), isInside, rowMax.lanes},
                        select(rowSum == 0, 0, inverse));
}

}  // namespace salicon
