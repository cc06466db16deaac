#pragma once

#include "ir/graph/graph.h"

namespace salicon {

/// A Contract node seen as a batch of matmuls. Each member lists labels in ascending
/// order, and leaves out those of extent 1.
struct Contraction {
  explicit Contraction(Value node);

  Axes batch;  ///< In both operands and the result.
  Axes m;      ///< In the left operand and the result.
  Axes n;      ///< In the right operand and the result.
  Axes k;      ///< Summed over.

  /// By label.
  Shape extents;

  Expr count(const Axes& labels) const { return elementCount(pick(extents, labels)); }

  /// Sets the coordinates of `labels` in `point`, which is by label, from their row-major index.
  void place(Coordinates& point, const Axes& labels, Expr index) const;

  /// Whether the result's innermost axis is a batch axis, as in a depthwise convolution. Such a
  /// contraction is vectorised along that axis rather than along K or the columns.
  bool isBatchInnermost() const;
};

}  // namespace salicon
