#pragma once

#include "backend/common/attention_operands.h"
#include "backend/common/causality.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {

/// Neighbouring rows of one head.
struct QueryTile {
  Expr head;
  Expr firstRow;
  int64_t rows = 0;
};

/// An Attention as a batch of heads, each with rows of queries against its own keys and values.
class AttentionShape {
 public:
  /// Where several heads of queries share their keys and values, their queries are all rows of one
  /// such head, unless `packsGroups` is false.
  explicit AttentionShape(Value attention, bool packsGroups = true);
  /// For a kernel that runs only where each head has one query.
  AttentionShape withOneQuery() const;

  Value node() const { return node_; }
  const Attention& op() const { return *node_->asComposite<Attention>(); }

  Expr heads() const { return elementCount(pick(extents_, headAxes_)); }
  Expr rows() const { return elementCount(pick(extents_, rowAxes_)); }
  Expr queries() const { return extents_.end()[-2]; }
  Expr keys() const { return keyCountOf(node_); }
  int64_t depth() const { return node_->operands[0]->shape().back().value(); }
  int64_t width() const { return extents_.back().value(); }
  /// Of one key with its value, or of one query with its result.
  int64_t bytesOfARow() const { return (depth() + width()) * bytesOf(op().operandType); }
  /// The heads whose keys and values differ, at most.
  int64_t keyHeads() const { return upperBound(AttentionShape(node_).heads()); }

  /// Whether its matrices can probably be copied 16 bytes at a time, with no conversion. Layouts
  /// and storage types are chosen later, and decide.
  bool isLikelyCopied() const;

  /// The position among the queries, the masks or the results.
  Coordinates ofRow(Expr head, Expr row, Expr last) const;
  /// The position among the keys or the values.
  Coordinates ofKey(Expr head, Expr key, Expr last) const;

  IndexRange queriesOf(const QueryTile& tile) const;
  /// The tiles of keys that the masks leave to those queries. It may be empty, but not reversed.
  IndexRange keyTilesOf(const QueryTile& tile, int64_t keysInATile) const;

  Expr tileCount(int64_t rowsInATile) const { return heads() * ceilDiv(rows(), rowsInATile); }
  /// The tiles in the order in which they should start: those that see the most keys first, so that
  /// the short ones fill the GPU at the end.
  QueryTile tileAt(kernel::Builder& b, Expr index, int64_t rowsInATile,
                   const CudaTarget& target) const;

 private:
  Value node_;
  /// The result's.
  Shape extents_;
  Axes headAxes_;
  /// The queries' axis is first, so that later rows never hold earlier queries.
  Axes rowAxes_;
};

/// Whether it is an Attention in F32 or narrower, whose heads fit a thread's registers.
bool isFusableAttention(Value anchor);

/// What each of its templates needs of the operands.
Needs attentionNeeds(const AttentionShape& shape);

}  // namespace salicon::cuda
