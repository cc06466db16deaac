#pragma once

#include "ir/view.h"

// Which positions of an axis one turn of a sliced loop holds.
namespace salicon {

/// The positions from `start` on. They lie within the axis.
struct Piece {
  Expr start;
  Expr count;
};

/// The positions that a turn wants. Its start moves with the loop's index and its count does not.
/// At the edges a halo hangs over the axis, and the turn holds the nearest piece of as many
/// positions instead, so that all turns run the same kernels on the same shapes.
struct Span {
  Expr start;
  Expr count;
  bool mayOverhang = false;

  Piece within(Expr extent) const;
};

/// A span whose piece holds the pieces of both, in every turn.
Span hull(const Span& lhs, const Span& rhs, Expr index);

/// A span of the source's `sourceAxis` whose piece holds all that the view shows in the piece of
/// `span`, along its own `axis`.
Span sourceSpan(const ViewStep& step, const Shape& source, int sourceAxis, int axis, Span span);

}  // namespace salicon
