#pragma once

#include "backend/common/online_softmax.h"
#include "backend/cuda/attention/shape.h"
#include "backend/cuda/attention/thread_tile.h"

namespace salicon::cuda {

/// The online softmax of one tile of queries, in the registers that hold their scores. The rows'
/// statistics are vectors with a lane for each of the thread's rows.
class TileSoftmax {
 public:
  /// Starts with no key seen.
  TileSoftmax(Lowering& lowering, const AttentionShape& shape, const QueryTile& tile,
              ThreadTile scores);

  /// Turns the products with `keyCount` keys into their weights. Returns the factors by which the
  /// sums over earlier keys must be rescaled.
  kernel::Vector update(Expr firstKey, int64_t keyCount);
  void rescale(const ThreadTile& results, const kernel::Vector& factors) const;

  kernel::Vector rowMax() const { return rowMax_; }
  /// It shuffles, so whole warps must call it.
  kernel::Vector rowSum() const;

  PartialAttention merge(std::span<const PartialAttention> parts) const;
  /// The results of a row of the tile, given what all its keys gave.
  kernel::Vector finish(Expr row, const PartialAttention& all) const;

 private:
  bool roundsWeights() const { return isNarrowFloat(op_.operandType) || op_.allowsTF32; }
  kernel::Vector scoresOf(const kernel::Vector& products) const;
  void applyMasks(Expr firstKey, int64_t keyCount);
  kernel::Vector exponential(const kernel::Vector& shifted) const;
  void exponentiate(const kernel::Vector& shift);
  kernel::Vector reduceOwn(Opcode combiner) const;
  kernel::Vector reduceTeam(Opcode combiner, kernel::Vector value) const;
  /// Rows past the end repeat the last one, so that all may share the loads of a mask.
  Coordinates positionOf(Expr row, Expr keys) const;

  Lowering& lowering_;
  kernel::Builder& b_;
  const AttentionShape& shape_;
  const Attention& op_;
  QueryTile tile_;
  ThreadTile scores_;
  /// The scale waits for the exponential where the masks and the order of the scores allow it.
  bool scalesLate_;
  /// A weight is 2 to the power of this, times the score less the row max.
  double exponentScale_;
  kernel::Ref rowMax_;
  /// Over the thread's own columns only.
  kernel::Ref ownSum_;
};

/// What a kernel must do for the masks that are no mere conditions on positions.
struct MaskUse {
  bool loads = false;
  bool addsBias = false;
};
MaskUse maskUseOf(Value attention);

}  // namespace salicon::cuda
