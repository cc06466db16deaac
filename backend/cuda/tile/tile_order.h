#pragma once

#include "backend/common/matmul.h"

namespace salicon::cuda {

/// A band has at least this many rows or columns, whether or not they stay in the cache.
inline constexpr int64_t kNarrowestBand = 1024;

/// The batch, and the places along M and N, of a matmul's `index`th tile.
///
/// Neighbouring tiles share one of the larger operand, which then leaves memory only once. If the
/// smaller operand has more than `cachedBytes`, they go over a band of it at a time.
Coordinates tileAt(kernel::Builder& b, const Matmul& matmul, const Tile& tile, Expr index,
                   int64_t cachedBytes);

}  // namespace salicon::cuda
