#pragma once

#include <functional>

#include "backend/common/matmul.h"
#include "backend/cuda/hopper/warpgroup_tiling.h"

namespace salicon::cuda {

/// Shares out a matmul's tiles among the clusters of a persistent kernel, its *workers*.
///
/// Each takes whole tiles for as long as there are enough for all. With stream-K, the steps of the
/// tiles that are left are then dealt evenly, whatever the tiles' boundaries. The last worker to
/// finish its part of a tile adds up the parts in their order, so none waits for another, and
/// results repeat exactly.
class TileScheduler {
 public:
  /// Some steps of one tile.
  struct Item {
    /// Counts the worker's items.
    Expr index;
    Expr batch;
    Expr firstRow;
    Expr firstColumn;
    Expr firstStep;
    Expr steps;
    /// The first step's position in the pipeline.
    Expr position;
    /// For a part of a tile, which of those that were left it is.
    Expr streamedTile;
  };

  /// Launches the kernel. `cachedBytes` is as for `tileAt`.
  TileScheduler(Lowering& lowering, const Matmul& matmul, const WarpgroupTiling& tiling,
                int threads, int64_t cachedBytes);

  static std::vector<WorkspaceNeeds> workspacesFor(const Matmul& matmul,
                                                   const WarpgroupTiling& tiling, Expr tiles);

  /// The block's place in its cluster.
  Expr rank() const { return mod(b_.task(), tiling_.clusterBlocks); }

  /// Builds a loop over the worker's items from `first` on, `stride` apart.
  void forEachItem(Expr first, int stride, const std::function<void(const Item&)>& body) const;
  /// Binds the first index of K in one of the item's steps.
  Expr firstKOf(const Item& item, Expr step) const;

  /// Builds `write` for the team of `threads` that has the whole tile in `accumulators`.
  void finish(const Item& item, kernel::ArrayId accumulators, int threads,
              const std::function<void()>& write) const;

 private:
  /// Sets the item's batch, row and column.
  void locate(Item& item, Expr tile) const;
  /// The worker that takes one of the steps that are dealt.
  Expr ownerOf(Expr step) const;

  Lowering& lowering_;
  kernel::Builder& b_;
  const Matmul& matmul_;
  WarpgroupTiling tiling_;
  int64_t cachedBytes_;
  Shape grid_;
  Expr allSteps_;
  Expr worker_;
  Expr workers_;
  /// With stream-K: the steps that are dealt, and the workers that get any.
  Expr dealtSteps_;
  Expr dealtTo_;
};

}  // namespace salicon::cuda
