// The cost model for stencils on the CPU: the cycles of each tile of registers, and of bringing a
// block's pixels to it.
#include <algorithm>
#include <cmath>

#include "backend/common/producer.h"
#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/stencil_tiling.h"
#include "backend/cpu/kernels/vector_tiles_candidates.h"
#include "ir/graph/contiguity.h"

namespace salicon::cpu {
namespace {

constexpr int64_t kMostFilters = 8;
constexpr int64_t kLongestRun = 14;
constexpr int64_t kMostTileVectors = 16;
constexpr int64_t kFirstLevelBytes = 32 << 10;
/// Only so many taps are unrolled, as reading the image in place needs.
constexpr int64_t kMostTapsInPlace = 25;
constexpr int64_t kMostProducedVectors = 4;

bool leavesCache(Value image, const CpuTarget& target) {
  return maxBytes(image->type) > target.cacheBytes / 2;
}

/// It saves the image's trip through memory. But its weights are not prefetched, and each task
/// reads its left operand again, so both must be the smaller part.
bool producerPays(const Matmul& matmul, const Windowed& windows, const CpuTarget& target) {
  constexpr int64_t kLeastUses = 4;
  const Value node = likelyProducerOf(matmul);
  if (!node || !leavesCache(node, target)) return false;
  const Matmul producer(node);
  const int axis = windows.axisOf(matmul.parts().batch.back());
  const auto* pad = windows.image()->asView<Pad>();
  return upperBound(producer.m()) >= kLeastUses * producer.k().value() &&
         liesAlong(windows.image(), axis) &&
         (!pad || (pad->before[axis] == 0 && pad->after[axis] == 0));
}

class StencilCost {
 public:
  StencilCost(const Matmul& matmul, const Windowed& windows, Pixels pixels, const CpuTarget& target)
      : matmul_(matmul),
        windows_(windows),
        pixels_(pixels),
        target_(target),
        filters_(matmul.n().value()),
        taps_(matmul.parts().count(windows.taps()).value()),
        channels_(matmul.parts().count(windows.channels()).value()),
        imageElements_(upperBound(elementCount(windows.image()->shape()))),
        producedK_(pixels == Pixels::Produced ? Matmul(likelyProducerOf(matmul)).k().value() : 0) {
    for (const Axes& labels : {matmul.parts().batch, matmul.parts().m}) {
      for (int label : labels) results_[label] = upperBound(matmul.parts().extents[label]);
    }
  }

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

  void forEachSize(StencilTiling& tiling, int label, const std::function<void()>& body) const {
    if (label == tiling.none) return body();
    const int64_t tiles = tilesIn(results_.at(label), tiling.tile[label]);
    for (int64_t last = 0; const int64_t most : {1, 2, 3, 4, 8, 16, 32, 64}) {
      const int64_t share = evenShare(tiles, most);
      tiling.block[label] = share * tiling.tile[label];
      if (std::exchange(last, share) != share) body();
    }
  }

  /// The loads of one line of taps.
  int64_t pixelsOfLine(const StencilTiling& tiling) const {
    const int64_t shared = tiling.extents[tiling.sharedTap].value();
    const int64_t run = runOf(tiling);
    if (shared == 1) return vectorsOf(tiling);
    const int64_t span = (run - 1) * windows_.strideOf(tiling.runLabel) +
                         (shared - 1) * windows_.strideOf(tiling.sharedTap) + 1;
    return std::min(shared * run, span) * vectorsOf(tiling) / run;
  }

  double cyclesOfTile(const StencilTiling& tiling, bool isNear) const {
    const int64_t shared = tiling.extents[tiling.sharedTap].value();
    const int64_t sums = vectorsOf(tiling) * filters_;
    // Along positions, most vectors straddle two cache lines.
    double perPixel = (tiling.isAlongGroups ? 0.5 : 1) * (isNear ? 1 : 2);
    // In place, padding is tested for once for all the block's vectors: around the run if that
    // divides its axis, and otherwise for each pixel.
    if (pixels_ == Pixels::InPlace) {
      const double tests = isMultipleOf(tiling.extents[tiling.runLabel], runOf(tiling)) ? 1 : 3;
      perPixel = 1 + tests * tiling.lanes / real(tiling.block[tiling.laneLabel]);
    }
    const double loading = real(pixelsOfLine(tiling)) * perPixel + 0.5 * real(shared * filters_);
    const double adding = std::max(0.5 * real(sums), 3.0) * real(shared);
    const double line = std::max(loading, adding) + 0.3 * std::min(loading, adding) + 1;
    return real(taps_ / shared) * line + 1.5 * real(sums) + 4;
  }

  /// To fill the box once.
  double cyclesToStage(const StencilTiling& tiling, const StagedBox& box) const {
    // A line starts a new stream from memory.
    constexpr double kLineCycles = 5;
    constexpr double kProducedLineCycles = 80;
    const int64_t lines = box.size() / box.lineLength;
    const int64_t vectors = box.lineLength / tiling.lanes;
    if (pixels_ == Pixels::Copied) {
      const double each = box.laneStride == 1 ? kCopyCycles : kScatteredCycles * tiling.lanes;
      return real(lines) * (real(vectors) * each + kLineCycles);
    }
    if (vectors > kMostProducedVectors) return HUGE_VAL;
    const Value image = windows_.image();
    const Value unpadded = image->asView<Pad>() ? image->operands[0] : image;
    const int64_t length =
        std::min(box.extents[box.runAxis], upperBound(unpadded->shape()[box.runAxis]));
    const int64_t pixels = evenShare(length, tiling.mostProducedPixels(target_));
    return real(lines / box.extents[box.runAxis]) *
           (real(tilesIn(length, pixels)) * cyclesToProduce(pixels, vectors) + kProducedLineCycles);
  }

  double cyclesToProduce(int64_t pixels, int64_t vectors) const {
    constexpr double kEpilogueCycles = 3;
    return real(producedK_) * cyclesPerStep(pixels, vectors) +
           real(pixels * vectors) * kEpilogueCycles + real(pixels);
  }

  double cyclesOf(const StencilTiling& tiling) const {
    constexpr double kTaskCycles = 60;
    constexpr double kRowCycles = 20;
    constexpr double kThreads = 4;
    constexpr double kUsualTasks = 24;
    // For a vector that has left the second-level cache since it was written, and comes back.
    constexpr double kRoundTripCycles = 5;
    double tasks = 1;
    double tiles = 1;
    int64_t partial = channels_ > 1 ? filters_ : 0;
    for (const auto& [label, extent] : results_) {
      tasks *= real(tilesIn(extent, tiling.block[label]));
      tiles *= real(tilesIn(extent, tiling.tile[label]));
      partial *= tiling.block[label];
    }
    int64_t bytes = 0;
    double staging = 0;
    if (pixels_ != Pixels::InPlace) {
      const StagedBox box(windows_, tiling);
      bytes = (box.size() + partial) * bytesOf(matmul_.accumulator());
      if (bytes > target_.cacheBytes / 8) return HUGE_VAL;
      double turns = 1;
      if (box.rowAxis >= 0) {
        const int64_t span = box.extents[box.rowAxis];
        turns += real(tiling.block[tiling.rowLabel] - 1) *
                 real(std::min(windows_.strideOf(tiling.rowLabel), span)) / real(span);
      }
      staging =
          turns * cyclesToStage(tiling, box) + real(tiling.block[tiling.rowLabel]) * kRowCycles;
    }
    const double cycles =
        real(channels_) *
        (tiles * cyclesOfTile(tiling, bytes <= kFirstLevelBytes) + tasks * (staging + kTaskCycles));
    const double imageVectors = real(imageElements_) / tiling.lanes;
    const double waiting = cycles * 0.5 * (kThreads - 1) / tasks;
    if (pixels_ != Pixels::Produced) {
      const bool isFar = leavesCache(windows_.image(), target_);
      return cycles + waiting + (isFar ? imageVectors * kRoundTripCycles : 0);
    }
    // The matmul's own kernel is saved.
    const int64_t vectors = target_.vectorRegisters > 16 ? 4 : 2;
    const double apart = imageVectors * cyclesToProduce(6, vectors) / real(6 * vectors);
    return std::max(cycles + waiting - apart * (1 + 0.5 * (kThreads - 1) / kUsualTasks), tiles);
  }

  const Matmul& matmul_;
  const Windowed& windows_;
  Pixels pixels_;
  const CpuTarget& target_;
  int64_t filters_;
  int64_t taps_;
  int64_t channels_;
  int64_t imageElements_;
  int64_t producedK_;
  /// The extents of the groups and the positions, by label.
  std::map<int, int64_t> results_;
};

/// For an image that does not lie along the vectors, and for results that will not.
double cyclesToTranspose(const Matmul& matmul, const Windowed& windows,
                         const StencilTiling& tiling) {
  const double results = real(upperBound(matmul.batches() * matmul.m() * matmul.n()));
  if (liesAlong(windows.image(), windows.axisOf(tiling.laneLabel))) {
    return matmul.n() != 1 && tiling.isAlongGroups ? results * kScatteredCycles : 0;
  }
  return (real(upperBound(elementCount(windows.image()->shape()))) + results) * kScatteredCycles;
}

std::vector<Pixels> waysToPixels(const Matmul& matmul, const Windowed& windows,
                                 const StencilTiling& tiling, const CpuTarget& target) {
  std::vector<Pixels> ways{Pixels::Copied};
  const int axis = windows.axisOf(tiling.laneLabel);
  if (!tiling.isAlongGroups || windows.strideOf(tiling.laneLabel) != 1 ||
      !windows.channels().empty() || windows.reachAlong(axis) != 0) {
    return ways;
  }
  if (matmul.k().value() <= kMostTapsInPlace) ways.push_back(Pixels::InPlace);
  if (producerPays(matmul, windows, target)) ways.push_back(Pixels::Produced);
  return ways;
}

/// One for each tile that the registers can hold.
void addStencilTilings(const Matmul& matmul, const StencilCost& cost, StencilTiling tiling,
                       const std::function<void(const StencilTiling&, double cycles)>& add) {
  const int64_t along = upperBound(matmul.parts().extents[tiling.laneLabel]);
  const int64_t mostVectors = tiling.isAlongGroups ? 1 : tilesIn(along, tiling.lanes);
  const int64_t length = upperBound(tiling.extents[tiling.runLabel]);
  for (int64_t vectors = 1; vectors <= std::min(mostVectors, kMostTileVectors / 2); vectors *= 2) {
    for (int64_t run = 1; run <= std::min(kLongestRun, kMostTileVectors / vectors); ++run) {
      tiling.tile[tiling.laneLabel] = vectors * tiling.lanes;
      tiling.tile[tiling.runLabel] = run;
      if (evenShare(length, run) != run || (run * vectors > 1 && !cost.fitsRegisters(tiling))) {
        continue;
      }
      if (const double cycles = cost.chooseBlock(tiling); !std::isinf(cycles)) add(tiling, cycles);
    }
  }
}

}  // namespace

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
  const double fusedSeconds = rooflineOf(target).secondsBesideMatmul(request.group);

  KernelCandidates candidates;
  for (const bool alongGroups : {true, false}) {
    if (alongGroups && parts.batch.empty()) continue;
    const int label = (alongGroups ? parts.batch : parts.m).back();
    StencilTiling tiling(*matmul, *windows, alongGroups,
                         accumulatorLanes(*matmul, parts.extents[label], target));
    const double transposing = cyclesToTranspose(*matmul, *windows, tiling);
    for (const Pixels pixels : waysToPixels(*matmul, *windows, tiling, target)) {
      Needs needs{
          {{.innermost = matmul->axisOf(0, label), .isComputed = pixels == Pixels::Produced}}};
      if (alongGroups) needs.operands.push_back({.innermost = matmul->axisOf(1, label)});
      tiling.pixels = pixels;
      addStencilTilings(
          *matmul, StencilCost(*matmul, *windows, pixels, target), tiling,
          [&](const StencilTiling& chosen, double cycles) {
            candidates.push_back(
                {.config = chosen.config(),
                 .needs = needs,
                 .estimatedSeconds = (cycles + transposing) / kCyclesPerSecond + fusedSeconds});
          });
    }
  }
  return candidates;
}

}  // namespace salicon::cpu
