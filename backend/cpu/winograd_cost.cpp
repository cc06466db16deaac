// Whether Winograd's algorithm pays on the CPU. It saves multiplications, and costs passes over the
// transformed image and results, and the reading of larger filters from main memory.
#include "backend/cpu/winograd_cost.h"

#include <algorithm>
#include <cmath>

#include "backend/common/counts.h"

namespace salicon::cpu {
namespace {

/// Larger transforms lose too many bits, and more so when two multiply their errors.
constexpr int64_t kMostPointsOnOneAxis = 8;
constexpr int64_t kMostPointsOnTwoAxes = 6;

// What one core moves in a cycle while the others are busy too.
constexpr double kMemoryBytesPerCycle = 4;
constexpr double kCacheBytesPerCycle = 10;
/// The last-level cache that a run's intermediates can count on, in second-level caches.
constexpr int64_t kLastLevelCaches = 16;

using Extents = std::vector<int64_t>;

double cyclesFor(Value convolution, const Extents& tile, int64_t Interval::* bound,
                 const CpuTarget& target) {
  const auto size = [&](Expr extent) {
    return static_cast<double>(std::max<int64_t>(extent.bounds().*bound, 1));
  };
  const Shape& filters = convolution->operands[1]->shape();
  double tiles = size(convolution->shape()[0]);
  double points = 1;
  double taps = 1;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    tiles *= size(ceilDiv(convolution->shape()[2 + axis], tile[axis]));
    (tile[axis] > 1 ? points : taps) *= size(filters[2 + axis] + tile[axis] - 1);
  }
  const double weights = points * taps * size(filters[0]) * size(filters[1]);
  // Each tile of registers has some work besides its terms.
  constexpr double kOverheadTerms = 12;
  const double terms = taps * size(filters[1]);
  const double multiplying =
      weights * std::max(tiles, 4.0) * (1 + kOverheadTerms / terms) / (target.vectorBytes / 2.0);
  const double fetching = 4 * weights / kMemoryBytesPerCycle;
  const double matmul = std::max(multiplying, fetching) + 0.3 * std::min(multiplying, fetching);
  if (points == 1) return matmul;
  const double transformed = 4 * points * tiles * (terms + size(filters[0]));
  const bool isCached = transformed < static_cast<double>(kLastLevelCaches * target.cacheBytes);
  // Filters that are not constant are transformed in every run.
  const double preparing = convolution->operands[1]->foldable ? 0 : 2 * fetching;
  return matmul + preparing +
         2 * transformed / (isCached ? kCacheBytesPerCycle : kMemoryBytesPerCycle);
}

}  // namespace

std::vector<int64_t> chooseWinogradTile(Value convolution, const CpuTarget& target) {
  const Convolution& conv = *convolution->asComposite<Convolution>();
  Axes axes;
  for (int axis = convolution->rank() - 3; axis >= 0 && axes.size() < 2; --axis) {
    if (conv.strides[axis] == 1 && conv.dilations[axis] == 1 &&
        convolution->operands[1]->shape()[2 + axis] != 1 && convolution->shape()[2 + axis] != 1) {
      axes.push_back(axis);
    }
  }
  // With dynamic shapes, the smallest and the largest count alike. So do a fleet's processors.
  const auto cost = [&](const Extents& tile) {
    double product = 1;
    for (const CpuTarget& each : target.fleetOrSelf()) {
      product *= std::sqrt(cyclesFor(convolution, tile, &Interval::min, each) *
                           cyclesFor(convolution, tile, &Interval::max, each));
    }
    return std::pow(product, 1 / static_cast<double>(target.fleetOrSelf().size()));
  };
  const Extents direct(convolution->rank() - 2, 1);
  constexpr double kClearGain = 0.85;
  double bestCost = kClearGain * cost(direct);
  Extents best;
  const auto taps = [&](int axis) { return convolution->operands[1]->shape()[2 + axis].value(); };
  const auto consider = [&](const Extents& tile) {
    if (cost(tile) >= bestCost) return;
    bestCost = cost(tile);
    best = tile;
  };
  for (int axis : axes) {
    for (Extents tile = direct; ++tile[axis] + taps(axis) - 1 <= kMostPointsOnOneAxis;)
      consider(tile);
  }
  if (axes.size() < 2) return best;
  for (Extents outer = direct; ++outer[axes[0]] + taps(axes[0]) - 1 <= kMostPointsOnTwoAxes;) {
    for (Extents tile = outer; ++tile[axes[1]] + taps(axes[1]) - 1 <= kMostPointsOnTwoAxes;)
      consider(tile);
  }
  return best;
}

}  // namespace salicon::cpu
