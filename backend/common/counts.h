#pragma once

#include <algorithm>
#include <cstdint>

#include "ir/expr/expr.h"

// Arithmetic for choosing and sizing tiles.
namespace salicon {

/// The upper bound, and at least 1.
inline int64_t upperBound(Expr count) { return std::max<int64_t>(count.bounds().max, 1); }

/// Rounds up.
inline int64_t tilesIn(int64_t extent, int64_t tile) { return (extent + tile - 1) / tile; }

}  // namespace salicon
