#pragma once

#include "ir/graph/view.h"

// Which positions of an axis one iteration of a sliced loop holds.
namespace salicon {

/// The positions from `start` on. They lie within the axis.
struct Piece {
  Expr start;
  Expr count;
};

/// The positions that an iteration wants. Its start moves with the loop's index and its count does
/// not. At the edges a halo hangs over the axis, and the iteration holds the nearest piece of as
/// many positions instead, so that all iterations run the same kernels on the same shapes.
struct Span {
  Expr start;
  Expr count;
  bool mayOverhang = false;

  Piece within(Expr extent) const;
};

/// A span whose piece holds the pieces of both, in every iteration.
Span hull(const Span& lhs, const Span& rhs, Expr index);

/// A span of the source's `sourceAxis` whose piece holds all that the view shows in the piece of
/// `span`, along its own `axis`.
Span sourceSpan(const ViewStep& step, const Shape& source, int sourceAxis, int axis, Span span);

}  // namespace salicon
