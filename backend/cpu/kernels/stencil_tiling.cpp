#include "backend/cpu/kernels/stencil_tiling.h"

#include <algorithm>

namespace salicon::cpu {

StencilTiling::StencilTiling(const Matmul& matmul, const Windowed& windows, bool alongGroups,
                             int laneCount)
    : isAlongGroups(alongGroups),
      lanes(laneCount),
      none(static_cast<int>(matmul.parts().extents.size())),
      extents(matmul.parts().extents),
      tile(none + 1, 1) {
  constexpr int64_t kMostSharedTaps = 32;
  extents.emplace_back(1);
  Axes labels = matmul.parts().m;
  if (alongGroups) labels.push_back(matmul.parts().batch.back());
  labels.insert(labels.begin(), 2, none);
  laneLabel = labels.end()[-1];
  runLabel = labels.end()[-2];
  rowLabel = alongGroups ? labels.end()[-3] : none;
  tile[laneLabel] = lanes;
  block = tile;
  sharedTap = runLabel == none ? none : windows.tapAlong(runLabel).value_or(none);
  if (extents[sharedTap].value() > kMostSharedTaps) sharedTap = none;
}

StencilTiling StencilTiling::from(const Config& config, const Matmul& matmul,
                                  const Windowed& windows) {
  StencilTiling tiling(matmul, windows, config["along_groups"] != 0,
                       static_cast<int>(config["lanes"]));
  tiling.pixels = static_cast<Pixels>(config["pixels"]);
  for (size_t i = 0; int label : {tiling.rowLabel, tiling.runLabel, tiling.laneLabel}) {
    tiling.block[label] = config.list("block").at(i);
    tiling.tile[label] = config.list("tile").at(i++);
  }
  return tiling;
}

Config StencilTiling::config() const {
  return {{{"along_groups", {isAlongGroups}},
           {"pixels", {static_cast<int64_t>(pixels)}},
           {"lanes", {lanes}},
           {"block", {block[rowLabel], block[runLabel], block[laneLabel]}},
           {"tile", {1, tile[runLabel], tile[laneLabel]}}}};
}

int64_t StencilTiling::mostProducedPixels(const CpuTarget& target) const {
  // Each needs a pointer in a general register.
  constexpr int64_t kMostPixels = 8;
  const int64_t vectors = block[laneLabel] / lanes;
  return std::min(kMostPixels, (target.vectorRegisters - vectors - 1) / vectors);
}

StagedBox::StagedBox(const Windowed& windows, const StencilTiling& tiling)
    : laneAxis(windows.axisOf(tiling.laneLabel)), laneStride(windows.strideOf(tiling.laneLabel)) {
  for (int axis = 0; axis < windows.image()->rank(); ++axis) {
    extents.push_back(windows.reachAlong(axis) + 1);
  }
  if (tiling.rowLabel != tiling.none) rowAxis = windows.axisOf(tiling.rowLabel);
  if (tiling.runLabel != tiling.none) {
    runAxis = windows.axisOf(tiling.runLabel);
    extents[runAxis] += (tiling.block[tiling.runLabel] - 1) * windows.strideOf(tiling.runLabel);
  }
  extents[laneAxis] = std::min(extents[laneAxis], laneStride);
  lineLength = tiling.block[tiling.laneLabel] +
               tilesIn(windows.reachAlong(laneAxis) / laneStride, tiling.lanes) * tiling.lanes;
}

int64_t StagedBox::size() const {
  int64_t size = lineLength;
  for (int64_t extent : extents) size *= extent;
  return size;
}

Expr StagedBox::offsetOf(Coordinates pixel) const {
  const Expr inLine = floorDiv(pixel[laneAxis], laneStride);
  pixel[laneAxis] = mod(pixel[laneAxis], laneStride);
  if (rowAxis >= 0) pixel[rowAxis] = mod(pixel[rowAxis], extents[rowAxis]);
  return flatten(pixel, toShape(extents)) * lineLength + inLine;
}

}  // namespace salicon::cpu
