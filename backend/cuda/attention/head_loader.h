#pragma once

#include <optional>

#include "backend/cuda/attention/shape.h"
#include "backend/cuda/hopper/box.h"
#include "backend/cuda/hopper/warpgroup.h"

namespace salicon::cuda {

/// A ring of tiles of one of attention's matrices, and the producer's way to fill it: by bulk
/// copies where the operand is a box, and otherwise through the Reader, with all its threads. Rows
/// and columns beyond the operand's are zeros.
class HeadLoader {
 public:
  /// The shape does not pack groups. `consumerWarps` release each stage.
  HeadLoader(Lowering& lowering, const AttentionShape& shape, Value operand,
             const std::string& name, int stages, int64_t lines, int consumerWarps);

  bool isBox() const { return boxes_.has_value(); }
  void prefetchTensorMap() const;

  /// For the producer, which is one thread unless `allThreadsProduce`.
  void load(Expr position, Expr head, Expr firstRow, bool allThreadsProduce) const;

  /// For a consumer: waits until `wgmma` may read the stage.
  void wait(Expr position) const;
  void release(Expr position) const { pipeline_.release(position); }
  const SwizzledRing& ring() const { return ring_; }

 private:
  int64_t slabColumns() const;
  std::optional<BoxReader> findBoxes() const;
  void fetch(Expr position, Expr head, Expr firstRow) const;

  Lowering& lowering_;
  const AttentionShape& shape_;
  Value operand_;
  SwizzledRing ring_;
  std::optional<BoxReader> boxes_;
  Pipeline pipeline_;
};

/// The 16-bit elements in a line of a SwizzledRing that holds `columns`.
int64_t swizzledColumns(int64_t columns);

}  // namespace salicon::cuda
