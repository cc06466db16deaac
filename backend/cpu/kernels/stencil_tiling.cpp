#include "backend/cpu/kernels/stencil_tiling.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/vector_tiles_candidates.h"
#include "ir/graph/contiguity.h"

namespace salicon::cpu {
namespace {

constexpr int64_t kMostFilters = 8;
constexpr int64_t kMostSharedTaps = 32;
constexpr int64_t kLongestRun = 14;
constexpr int64_t kFirstLevelBytes = 32 << 10;

/// The cycles of one way to tile a stencil.
class StencilCost {
 public:
  StencilCost(const Matmul& matmul, const Windowed& windows, const CpuTarget& target)
      : matmul_(matmul),
        windows_(windows),
        target_(target),
        filters_(matmul.n().value()),
        taps_(matmul.parts().count(windows.taps()).value()),
        channels_(matmul.parts().count(windows.channels()).value()) {}

  /// Besides its accumulators, a tile holds the weights that one pixel meets, and that pixel.
  bool fitsRegisters(const StencilTiling& tiling) const {
    const int64_t weights = std::min(tiling.extents[tiling.sharedTap].value(), runOf(tiling));
    return (vectorsOf(tiling) + weights) * filters_ + 2 <= target_.vectorRegisters;
  }

  /// Gives the tiling its best block, and returns its cycles. They are infinite if none fits.
  double chooseBlock(StencilTiling& tiling) const {
    double least = HUGE_VAL;
    StencilTiling tried = tiling;
    forEachSize(tried, tried.laneLabel, [&] {
      forEachSize(tried, tried.runLabel, [&] {
        forEachSize(tried, tried.rowLabel, [&] {
          if (const double cost = cyclesOf(tried); cost < least) {
            least = cost;
            tiling.block = tried.block;
          }
        });
      });
    });
    return least;
  }

 private:
  static int64_t runOf(const StencilTiling& tiling) { return tiling.tile[tiling.runLabel]; }
  static int64_t vectorsOf(const StencilTiling& tiling) {
    return runOf(tiling) * tiling.tile[tiling.laneLabel] / tiling.lanes;
  }

  static void forEachSize(StencilTiling& tiling, int label, const std::function<void()>& body) {
    constexpr int64_t kMostTiles = 32;
    const int64_t tiles = tilesIn(upperBound(tiling.extents[label]), tiling.tile[label]);
    for (int64_t most = 1; most < 2 * tiles && most <= kMostTiles; most *= 2) {
      tiling.block[label] = evenShare(tiles, most) * tiling.tile[label];
      body();
    }
  }

  double cyclesOfTile(const StencilTiling& tiling, bool isNear) const {
    const int64_t shared = tiling.extents[tiling.sharedTap].value();
    const int64_t run = runOf(tiling);
    const int64_t vectors = vectorsOf(tiling);
    int64_t pixels = shared * run;
    if (shared > 1) {
      pixels = std::min(pixels, (run - 1) * windows_.strideOf(tiling.runLabel) +
                                    (shared - 1) * windows_.strideOf(tiling.sharedTap) + 1);
    }
    // Along positions, most vectors straddle two cache lines.
    const double perPixel = (tiling.isAlongGroups ? 0.5 : 1) * (isNear ? 1 : 2);
    const double loading = real(pixels * vectors / run) * perPixel + 0.5 * real(shared * filters_);
    const double adding = std::max(0.5 * real(vectors * filters_), 4.0) * real(shared);
    const double line = std::max(loading, adding) + 0.3 * std::min(loading, adding) + 1;
    return real(taps_ / shared) * line + 1.5 * real(vectors * filters_) + 4;
  }

  double cyclesOf(const StencilTiling& tiling) const {
    // A line starts a new stream from memory, and a task has its coordinates to work out.
    constexpr double kLineCycles = 5;
    constexpr double kTaskCycles = 60;
    constexpr double kThreads = 4;
    const StagedBox box(windows_, tiling);
    double tasks = 1;
    double tiles = 1;
    int64_t partial = channels_ > 1 ? filters_ : 0;
    for (const Axes& labels : {matmul_.parts().batch, matmul_.parts().m}) {
      for (int label : labels) {
        tasks *= real(tilesIn(upperBound(tiling.extents[label]), tiling.block[label]));
        tiles *= real(tilesIn(upperBound(tiling.extents[label]), tiling.tile[label]));
        partial *= tiling.block[label];
      }
    }
    const int64_t bytes = (box.size() + partial) * bytesOf(matmul_.accumulator());
    if (bytes > target_.cacheBytes / 8) return HUGE_VAL;
    const double perVector = box.laneStride == 1 ? kCopyCycles : kScatteredCycles * tiling.lanes;
    const double staging = real(box.size() / tiling.lanes) * perVector +
                           real(box.size() / box.lineLength) * kLineCycles;
    const double cycles =
        real(channels_) *
        (tiles * cyclesOfTile(tiling, bytes <= kFirstLevelBytes) + tasks * (staging + kTaskCycles));
    // Threads wait for the last task.
    return cycles * (1 + 0.5 * (kThreads - 1) / tasks);
  }

  const Matmul& matmul_;
  const Windowed& windows_;
  const CpuTarget& target_;
  int64_t filters_;
  int64_t taps_;
  int64_t channels_;
};

/// For an image that does not lie along the vectors, and for results that will not.
double cyclesToTranspose(const Matmul& matmul, const Windowed& windows,
                         const StencilTiling& tiling) {
  const Expr results = matmul.batches() * matmul.m() * matmul.n();
  const double moved =
      liesAlong(windows.image(), windows.axisOf(tiling.laneLabel))
          ? (matmul.n() != 1 && tiling.isAlongGroups ? real(upperBound(results)) : 0)
          : real(upperBound(elementCount(windows.image()->shape()))) + real(upperBound(results));
  return moved * kScatteredCycles;
}

}  // namespace

StencilTiling::StencilTiling(const Matmul& matmul, const Windowed& windows, bool alongGroups,
                             int laneCount)
    : isAlongGroups(alongGroups),
      lanes(laneCount),
      none(static_cast<int>(matmul.parts().extents.size())),
      extents(matmul.parts().extents),
      tile(none + 1, 1) {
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
  for (size_t i = 0; int label : {tiling.rowLabel, tiling.runLabel, tiling.laneLabel}) {
    tiling.block[label] = config.list("block").at(i);
    tiling.tile[label] = config.list("tile").at(i++);
  }
  return tiling;
}

Config StencilTiling::config() const {
  return {{{"along_groups", {isAlongGroups}},
           {"lanes", {lanes}},
           {"block", {block[rowLabel], block[runLabel], block[laneLabel]}},
           {"tile", {1, tile[runLabel], tile[laneLabel]}}}};
}

StagedBox::StagedBox(const Windowed& windows, const StencilTiling& tiling)
    : laneAxis(windows.axisOf(tiling.laneLabel)), laneStride(windows.strideOf(tiling.laneLabel)) {
  for (int axis = 0; axis < windows.image()->rank(); ++axis) {
    extents.push_back(windows.reachAlong(axis) + 1);
  }
  for (int label : {tiling.runLabel, tiling.rowLabel}) {
    if (label == tiling.none) continue;
    extents[windows.axisOf(label)] += (tiling.block[label] - 1) * windows.strideOf(label);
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

Expr StagedBox::offsetOf(const Coordinates& pixel) const {
  Coordinates line = pixel;
  line[laneAxis] = mod(pixel[laneAxis], laneStride);
  return flatten(line, toShape(extents)) * lineLength + floorDiv(pixel[laneAxis], laneStride);
}

KernelCandidates stencilCandidates(const KernelRequest& request, const CpuTarget& target) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || matmul->parts().m.empty() || !matmul->n().isConstant() || matmul->n() == 0 ||
      matmul->n().value() > kMostFilters || bytesOf(matmul->accumulator()) < 4 ||
      (matmul->fitsTiles() && (matmul->sharedPanel() || !isFloat(matmul->operandType())))) {
    return {};
  }
  const std::optional<Windowed> windows = Windowed::of(*matmul);
  if (!windows || windows->taps().empty()) return {};
  const Contraction& parts = matmul->parts();
  const StencilCost cost(*matmul, *windows, target);
  const double fusedSeconds = rooflineOf(target).secondsBesideMatmul(request.group);

  KernelCandidates candidates;
  for (const bool alongGroups : {true, false}) {
    if (alongGroups && parts.batch.empty()) continue;
    const int label = (alongGroups ? parts.batch : parts.m).back();
    StencilTiling tiling(*matmul, *windows, alongGroups,
                         accumulatorLanes(*matmul, parts.extents[label], target));
    Needs needs{{{.innermost = matmul->axisOf(0, label)}}};
    if (alongGroups) needs.operands.push_back({.innermost = matmul->axisOf(1, label)});
    const double transposing = cyclesToTranspose(*matmul, *windows, tiling);
    const int64_t mostVectors =
        alongGroups ? 1
                    : std::min<int64_t>(tilesIn(upperBound(parts.extents[label]), tiling.lanes), 8);
    const int64_t longestRun = std::min(upperBound(tiling.extents[tiling.runLabel]), kLongestRun);
    for (int64_t vectors = 1; vectors <= mostVectors; vectors *= 2) {
      for (int64_t run = 1; run <= longestRun && run * vectors <= 16; ++run) {
        tiling.tile[tiling.laneLabel] = vectors * tiling.lanes;
        tiling.tile[tiling.runLabel] = run;
        if (run * vectors > 1 && !cost.fitsRegisters(tiling)) continue;
        const double cycles = cost.chooseBlock(tiling);
        if (std::isinf(cycles)) continue;
        candidates.push_back(
            {.config = tiling.config(),
             .needs = needs,
             .estimatedSeconds = (cycles + transposing) / kCyclesPerSecond + fusedSeconds});
      }
    }
  }
  return candidates;
}

}  // namespace salicon::cpu
