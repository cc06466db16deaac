#pragma once

#include "backend/schedule/matrix_product.h"

namespace salicon::cuda {

/// The tile of a matrix product that the running block computes.
struct BlockTile {
  Expr batch;
  Expr firstRow;
  Expr firstColumn;

  /// Launches a block for each tile. Neighbouring blocks share rows, and so meet in the cache.
  static BlockTile launch(kernel::Builder& b, const MatrixProduct& product, int threads) {
    const Tile& tile = product.choice().block;
    const Shape grid{product.batches(), ceilDiv(product.rows(), tile.rows),
                     ceilDiv(product.columns(), tile.columns)};
    b.launch(elementCount(grid), threads);
    const Coordinates at = unflatten(b.task(), grid);
    return {at[0], at[1] * tile.rows, at[2] * tile.columns};
  }
};

/// Deals the items of a `rows` x `columns` table to a block's threads, neighbours to neighbours.
/// `turn` counts the items of one thread.
inline void dealToThreads(kernel::Builder& b, int threads, int64_t rows, int64_t columns,
                          const std::function<void(Expr turn, Expr row, Expr column)>& body) {
  b.unroll("turn", tilesIn(rows * columns, threads), [&](Expr turn) {
    const Expr item = turn * threads + b.thread();
    b.when(less(item, rows * columns),
           [&] { body(turn, floorDiv(item, columns), mod(item, columns)); });
  });
}

}  // namespace salicon::cuda
