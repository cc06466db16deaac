#pragma once

#include <algorithm>
#include <cstdint>

#include "ir/expr/expr.h"
#include "ir/graph/kernel_config.h"

// Arithmetic for choosing and sizing tiles.
namespace salicon {

/// The upper bound, and at least 1.
inline int64_t upperBound(Expr count) { return std::max<int64_t>(count.bounds().max, 1); }

/// Rounds up.
inline int64_t tilesIn(int64_t extent, int64_t tile) { return (extent + tile - 1) / tile; }

/// How many of `part` make up the results of `whole`, which it divides both ways.
inline int64_t partsIn(const Tile& whole, const Tile& part) {
  return whole.m / part.m * (whole.n / part.n);
}

}  // namespace salicon
