#pragma once

#include <functional>

#include "backend/cuda/hopper/tile_scheduler.h"
#include "backend/cuda/hopper/warpgroup.h"

namespace salicon::cuda {

/// How a producer brings one operand of a matmul into its ring: by bulk copies where that is a box
/// or an image, and otherwise through the Reader, with all its threads.
struct OperandLoader {
  struct Step {
    const TileScheduler::Item& item;
    Expr position;
    Expr firstK;
  };

  SwizzledRing ring;
  /// The ring's lines are indices of K.
  bool isTransposed = false;

  /// Set if one thread can start bulk copies of a whole stage, which signal the barrier.
  std::function<void(const Step&, const kernel::Address& barrier)> copy;
  std::optional<int> tensorMap;
  /// Otherwise this is, as for StagedTile::fetch.
  std::function<std::function<void()>(const Step&)> fetch;
};

OperandLoader lhsLoader(Lowering& lowering, const Matmul& matmul, const WarpgroupTiling& tiling);

/// The lines are the columns of `columnStagedAt`. `rank` is the block's place in its cluster.
OperandLoader rhsLoader(Lowering& lowering, const Matmul& matmul, const WarpgroupTiling& tiling,
                        int run, Expr rank);

}  // namespace salicon::cuda
