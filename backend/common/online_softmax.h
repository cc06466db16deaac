#pragma once

#include <span>

#include "backend/common/attention_operands.h"
#include "backend/common/row.h"

// Attention's softmax over keys that come in parts. A part's weights are relative to its largest
// score, so its sums are rescaled when it meets a larger one.
namespace salicon {

/// What some of the keys give one query.
struct PartialAttention {
  /// A vector of the sums of weight times value.
  kernel::Vector accumulators;
  kernel::Vector rowMax;
  /// The sum of the weights.
  kernel::Vector rowSum;
};

/// Combines the results of disjoint sets of keys. `exponential` makes a weight of a score less the
/// row max, and may fold in the scores' scale.
PartialAttention mergeParts(std::span<const PartialAttention> parts,
                            const Elementwise& exponential);

/// What to subtract from a row's scores: its max, or 0 while all its keys are hidden, so that their
/// weights are 0 and not NaN.
kernel::Vector softmaxShift(const kernel::Vector& rowMax);

/// A query's results, once all the keys of the Attention are in its accumulators and its row sum.
kernel::Vector finishAttention(Value attention, const kernel::Vector& accumulators,
                               const kernel::Vector& rowSum);

}  // namespace salicon
