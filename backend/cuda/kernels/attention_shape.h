#pragma once

#include "backend/common/attention_operands.h"
#include "backend/cuda/tile/staged_tile.h"
#include "backend/cuda/tile/tiling.h"

namespace salicon::cuda {

/// The 16-bit elements in a fragment's K.
inline constexpr int64_t kFragmentK = kFragmentBytes / 2;

/// An Attention as a batch of heads, each with rows of queries against its own keys and values.
/// Where several heads of queries share those, their queries are all rows of one such head.
class AttentionShape {
 public:
  explicit AttentionShape(Value attention);

  Expr heads() const { return elementCount(pick(node_->shape(), headAxes_)); }
  Expr rows() const { return elementCount(pick(node_->shape(), rowAxes_)); }
  Expr keys() const { return keyCountOf(node_); }
  Expr depth() const { return node_->operands[0]->shape().back(); }
  Expr width() const { return node_->shape().back(); }

  /// The position among the queries, the masks or the results.
  Coordinates ofRow(Expr head, Expr row, Expr last) const;
  /// The position among the keys or the values.
  Coordinates ofKey(Expr head, Expr key, Expr last) const;

 private:
  Value node_;
  Axes headAxes_;
  /// The queries' axis is first, so that later rows never hold earlier queries.
  Axes rowAxes_;
};

/// Where an attention kernel keeps what in shared memory. Once the keys are done, it is used again
/// for each warp's results, and their row maxima and row sums.
struct AttentionMemory {
  AttentionMemory(const AttentionShape& shape, const Tiling& tiling, kernel::ArrayId array = 0);

  StagedTile::Layout queries;
  StagedTile::Layout keys;
  StagedTile::Layout values;
  /// In words, as are the rest. The padding keeps four rows of a fragment in different banks.
  int64_t resultPitch;
  int64_t firstRowMax;
  int64_t firstRowSum;
  int64_t words;
};

/// What the blocks that split the keys leave for the last of them: [splits, queries of all heads,
/// numbers]. The numbers are a query's accumulators in whole fours, and four more that start with
/// its row max and its row sum.
TensorType partialResultsOf(Value attention, int splits);

}  // namespace salicon::cuda
