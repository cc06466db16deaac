#pragma once

#include <functional>

#include "backend/cuda/tile/staged_tile.h"

namespace salicon::cuda {

/// What one thread holds of a block's tile of F32: some rows, and the same runs of neighbouring
/// columns in each. It hides from the softmax which instructions did the matmul.
struct ThreadTile {
  /// A power of two.
  int rows = 0;
  int64_t runs = 0;
  /// The columns in a run.
  int lanes = 1;
  /// The neighbouring threads that have the same rows: a power of two, within a warp.
  int team = 1;
  std::function<kernel::Ref(Expr row, Expr run)> at;
  /// Where those are in the block's tile. The columns mention `kernel::lane(lanes)`.
  std::function<Expr(Expr row)> rowOf;
  std::function<Expr(Expr run)> columnsOf;

  void forEachRun(kernel::Builder& b, const std::function<void(Expr row, Expr run)>& body) const {
    b.unroll("row", rows,
             [&](Expr row) { b.unroll("run", runs, [&](Expr run) { body(row, run); }); });
  }
  void clear(kernel::Builder& b) const {
    forEachRun(b, [&](Expr row, Expr run) { at(row, run) = 0; });
  }
};

/// A vector with a lane for each of a thread's rows, as a function of an unrolled loop's index.
inline auto byRow(const kernel::Vector& values) {
  kernel::Builder& b = *values.builder;
  const kernel::ArrayId array =
      b.declare("by_row", kernel::Space::Register, values.dtype, values.lanes);
  b.vectorAt(array, 0, values.lanes) = values;
  return [&b, array](Expr row) { return b.load({array, row}, 1); };
}

/// A warp's fragments, from this row and column of the block's tile on.
inline ThreadTile fragmentTile(const WarpAccumulators& warp, Expr firstRow, Expr firstColumn) {
  const Expr thread = warp.b->thread();
  return {.rows = static_cast<int>(warp.ownRows()),
          .runs = warp.ownRuns(),
          .lanes = warp.run,
          .team = 4,
          .at = [=](Expr row, Expr run) { return warp.runAt(row, run); },
          .rowOf = [=](Expr row) { return firstRow + WarpAccumulators::rowOf(thread, row); },
          .columnsOf = [=](Expr run) { return firstColumn + warp.columnsOf(thread, run); }};
}

}  // namespace salicon::cuda
