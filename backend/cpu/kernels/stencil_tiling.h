#pragma once

#include "backend/common/windowed.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {

/// How the `stencil` template cuts a convolution's results into blocks, one for each task, and
/// those into tiles of registers. A tile has all the filters of its groups.
struct StencilTiling {
  /// With a tile and a block of one vector. Vectors run along the groups, or else along the last
  /// axis of positions.
  StencilTiling(const Matmul& matmul, const Windowed& windows, bool alongGroups, int laneCount);
  static StencilTiling from(const Config& config, const Matmul& matmul, const Windowed& windows);
  Config config() const;

  bool isAlongGroups;
  int lanes;
  /// The labels along which a block has more than one result: the vectors', the one along which a
  /// tile has a run of neighbours, and the one outside that. The last two may be `none`.
  int laneLabel;
  int runLabel;
  int rowLabel;
  /// A label of extent 1, after the contraction's own.
  int none;
  /// By label.
  Shape extents;
  std::vector<int64_t> tile;
  std::vector<int64_t> block;
  /// The tap that is unrolled with the run, whose results then share their loads, or `none`.
  int sharedTap;
};

/// The pixels under a block's windows for one channel, as they lie in a thread's scratch. The
/// vectors' axis is innermost. If they step over pixels, each phase of the step has its own line.
struct StagedBox {
  StagedBox(const Windowed& windows, const StencilTiling& tiling);

  int laneAxis;
  int64_t laneStride;
  /// By the image's axis. The vectors' axis counts its phases.
  std::vector<int64_t> extents;
  /// Whole vectors.
  int64_t lineLength;

  int64_t size() const;
  /// Of a pixel, counted from the box's corner.
  Expr offsetOf(const Coordinates& pixel) const;
};

KernelCandidates stencilCandidates(const KernelRequest& request, const CpuTarget& target);

}  // namespace salicon::cpu
