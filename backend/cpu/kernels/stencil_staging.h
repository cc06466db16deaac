#pragma once

#include "backend/common/producer.h"
#include "backend/cpu/kernels/stencil_tiling.h"

namespace salicon::cpu {

/// Pixels in the type of the group's accumulators. Those past the image's ends hold anything.
kernel::Vector readImage(Lowering& lowering, Value image, const Coordinates& pixel, int lanes);

/// Fills a StagedBox: with copies of the image's pixels, or by computing them if the group has the
/// matmul that they come from.
class StencilStaging {
 public:
  StencilStaging(Lowering& lowering, const Windowed& windows, const StencilTiling& tiling,
                 const CpuTarget& target);

  /// Stages what a row of the block at `corner` reads and the row before it did not. The row has so
  /// many positions along its run, and so many vectors for each.
  void stageFor(const Coordinates& corner, Expr row, Expr positions, Expr vectors);

  /// A vector of pixels, counted from the corner.
  kernel::Ref at(const Coordinates& pixel) const {
    return b_.at({staged_, box_.offsetOf(pixel)}, tiling_.lanes);
  }

 private:
  Coordinates vectorOf(Coordinates line, Expr vector) const;
  /// The fewest pixels that are no padding in any block's line, or 0 if that is not known.
  int64_t shortestLine() const;
  /// Computes the pixels from `line` on, along the run.
  void produce(const Coordinates& corner, const Coordinates& line, Expr length);

  Lowering& lowering_;
  kernel::Builder& b_;
  const Windowed& windows_;
  const StencilTiling& tiling_;
  StagedBox box_;
  kernel::ArrayId staged_;
  std::optional<Producer> producer_;
  int64_t mostProduced_;
};

}  // namespace salicon::cpu
