#pragma once

#include <functional>

#include "backend/common/matmul.h"
#include "backend/cuda/tile/tiling.h"
#include "ir/plan/target.h"

namespace salicon::cuda {

/// The tile of a matmul that the running block computes, and its share of K.
class BlockTile {
 public:
  /// Launches a block for each tile and share.
  BlockTile(Lowering& lowering, const Matmul& matmul, const Tiling& tiling, int threads,
            const CudaTarget& target);

  Expr batch() const { return batch_; }
  Expr firstRow() const { return firstRow_; }
  Expr firstColumn() const { return firstColumn_; }

  /// The steps of K that this block takes. A split of an open K may leave it none.
  Expr steps() const { return steps_; }
  /// Binds the first index of K in one of those steps.
  Expr firstKOf(Expr step) const;

  /// Builds `write` for the block that has the whole tile in its register array `accumulators`. If
  /// K is split, that is the last block to finish, which adds the shares in their order.
  void finish(kernel::ArrayId accumulators, const std::function<void()>& write) const;

 private:
  Lowering& lowering_;
  Tiling tiling_;
  int threads_;
  Expr index_;
  Expr share_;
  Expr batch_;
  Expr firstRow_;
  Expr firstColumn_;
  Expr allSteps_;
  Expr firstStep_;
  Expr steps_;
};

/// Whether the left operand has runs of `lanes` rows in memory, and not runs along K. So it is in a
/// weight's gradient, which sums over the positions of an image that is stored channels-last.
bool liesAlongRows(Lowering& lowering, const Matmul& matmul, int lanes);

/// Of an element of the group's first result, as it is stored.
int resultBytes(const Lowering& lowering);

/// Whether the result's columns are neighbours in memory, but `run` of them are not a vector.
bool rowsAreMisaligned(Lowering& lowering, const Matmul& matmul, int run);

}  // namespace salicon::cuda
