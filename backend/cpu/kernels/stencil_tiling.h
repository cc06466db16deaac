#pragma once

#include "backend/common/windowed.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {

/// Where a stencil's tiles find their pixels: in the image, or in a StagedBox. Those that are to be
/// produced there are copied after all if fusion leaves the matmul before in a group of its own.
enum class Pixels : uint8_t { InPlace, Copied, Produced };

/// How the `stencil` template cuts a convolution's results into blocks, one for each task, and
/// those into tiles of registers. A tile has all the filters of its groups.
struct StencilTiling {
  /// With a tile and a block of one vector. Vectors run along the groups, or else along the last
  /// axis of positions.
  StencilTiling(const Matmul& matmul, const Windowed& windows, bool alongGroups, int laneCount);
  static StencilTiling from(const Config& config, const Matmul& matmul, const Windowed& windows);
  Config config() const;

  /// The most pixels of a line that a matmul before the stencil can compute in registers at once.
  int64_t mostProducedPixels(const CpuTarget& target) const;

  bool isAlongGroups;
  int lanes;
  Pixels pixels = Pixels::Copied;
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

/// The pixels under the windows of one row of a block, for one channel, as they lie in a thread's
/// scratch. The image's rows take turns in it, so each is staged once for all the block's rows. The
/// vectors' axis is innermost. If they step over pixels, each phase of the step has its own line.
struct StagedBox {
  StagedBox(const Windowed& windows, const StencilTiling& tiling);

  int laneAxis;
  int64_t laneStride;
  /// Either may be -1.
  int runAxis = -1;
  int rowAxis = -1;
  /// By the image's axis. The vectors' axis counts its phases.
  std::vector<int64_t> extents;
  /// Whole vectors.
  int64_t lineLength;

  int64_t size() const;
  /// Of a pixel, counted from the block's first.
  Expr offsetOf(Coordinates pixel) const;
};

/// Those of stencil_candidates.cpp.
KernelCandidates stencilCandidates(const KernelRequest& request, const CpuTarget& target);

}  // namespace salicon::cpu
