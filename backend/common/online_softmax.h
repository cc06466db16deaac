#pragma once

#include <span>

#include "backend/common/attention_operands.h"
#include "backend/common/row.h"

// Attention's softmax over keys that come a tile at a time. Weights are relative to the largest
// score so far, and what has been accumulated is rescaled whenever that grows.
namespace salicon {

/// What some of the keys give one query.
struct PartialAttention {
  /// A vector of the sums of weight times value.
  kernel::Vector accumulators;
  kernel::Vector rowMax;
  /// The sum of the weights.
  kernel::Vector rowSum;
};

class OnlineSoftmax {
 public:
  /// `exponential` makes a weight of a score less the row max. It may fold in the scores' scale.
  explicit OnlineSoftmax(Elementwise exponential) : exponential_(std::move(exponential)) {}

  /// Turns a tile's scores into weights, and takes them into the row max and the row sum, which
  /// start at kHidden and 0. Returns the factor that rescales the earlier tiles' accumulators.
  /// If `scores` sums only a thread's own elements, the row sum is likewise that thread's part.
  kernel::Vector update(Row& scores, const kernel::Ref& rowMax, const kernel::Ref& rowSum) const;

  /// Combines the results of disjoint sets of keys.
  PartialAttention merge(std::span<const PartialAttention> parts) const;

 private:
  Elementwise exponential_;
};

/// What to subtract from a row's scores: its max, or 0 while all its keys are hidden, so that their
/// weights are 0 and not NaN.
kernel::Vector softmaxShift(const kernel::Vector& rowMax);

/// A query's results, once all the keys of the Attention are in its accumulators and its row sum.
kernel::Vector finishAttention(Value attention, const kernel::Vector& accumulators,
                               const kernel::Vector& rowSum);

}  // namespace salicon
