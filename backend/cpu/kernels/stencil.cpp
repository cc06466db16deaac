// Convolutions with few filters in a group, of any rank: depthwise ones, blurs and FIR filters.
//
// A task stages the pixels under its block of results in scratch, with their padding and in the
// accumulators' type, so that the loops over the taps need no masks. It may compute them there, if
// they come from a matmul. Small windows are read in place instead. Neighbouring results in a tile
// load the pixels that their windows share only once.
#include <algorithm>
#include <map>

#include "backend/cpu/kernels/stencil_staging.h"

namespace salicon::cpu {
namespace {

using kernel::Space;
using kernel::Vector;

/// The loops over the taps are unrolled up to this many multiply-adds.
constexpr int64_t kUnrolledProducts = 128;

class Stencil {
 public:
  Stencil(Lowering& lowering, const Config& config, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        windows_(Windowed::of(matmul_).value()),
        tiling_(StencilTiling::from(config, matmul_, windows_)),
        lanes_(tiling_.lanes),
        run_(tiling_.tile[tiling_.runLabel]),
        vectors_(tiling_.tile[tiling_.laneLabel] / lanes_),
        filters_(matmul_.n().value()),
        inBlock_{tiling_.rowLabel, tiling_.runLabel, tiling_.laneLabel},
        accumulators_(declareTiles("accumulators", 1)) {
    if (tiling_.pixels != Pixels::InPlace) staging_.emplace(lowering, windows_, tiling_, target);
    if (!windows_.channels().empty()) {
      partial_ = declareTiles("partial", elementCount(tilesOfBlock()).value());
    }
  }

  void build() {
    placeTask();
    const Shape channels = pick(tiling_.extents, windows_.channels());
    b_.loop("channel", elementCount(channels), [&](Expr channel) {
      matmul_.parts().place(corner_, windows_.channels(), channel);
      b_.loop("row", tiles_[0], [&](Expr row) {
        if (staging_) {
          staging_->stageFor(inImage(corner_), row, tiles_[1] * run_, tiles_[2] * vectors_);
        }
        b_.loopNest("tile", {tiles_[1], tiles_[2]}, 0, [&](const Coordinates& tile) {
          computeTile({row, tile[0], tile[1]}, less(0, channel),
                      lessEqual(elementCount(channels) - 1, channel));
        });
      });
    });
  }

 private:
  int64_t tileVectors() const { return run_ * vectors_ * filters_; }

  kernel::ArrayId declareTiles(const std::string& name, int64_t tiles) {
    return b_.declare(name, Space::Register, matmul_.accumulator(), tiles * tileVectors() * lanes_);
  }

  Shape tilesOfBlock() const {
    Shape tiles;
    for (int label : inBlock_) tiles.emplace_back(tiling_.block[label] / tiling_.tile[label]);
    return tiles;
  }

  kernel::Ref accumulator(int64_t position, int64_t vector, int64_t filter) const {
    return b_.vectorAt(accumulators_, (position * vectors_ + vector) * filters_ + filter, lanes_);
  }

  /// Tasks follow the image's memory, so that a thread reads what it wrote in the layer before.
  void placeTask() {
    Axes labels = matmul_.parts().m;
    const Axes& groups = matmul_.parts().batch;
    labels.insert(labels.end(), groups.begin(), groups.end());
    if (!tiling_.isAlongGroups) {
      std::ranges::sort(labels, {}, [&](int label) { return windows_.axisOf(label); });
    }
    Shape blocks;
    for (int label : labels)
      blocks.push_back(ceilDiv(tiling_.extents[label], tiling_.block[label]));
    b_.launch(elementCount(blocks));
    const Coordinates task = unflatten(b_.task(), blocks);
    corner_.assign(tiling_.extents.size(), 0);
    for (size_t i = 0; int label : labels) {
      corner_[label] = b_.bind("block", task[i], blocks[i]) * tiling_.block[label];
      ++i;
    }
    for (int label : inBlock_) {
      tiles_.push_back(min(tiling_.block[label] / tiling_.tile[label],
                           ceilDiv(tiling_.extents[label] - corner_[label], tiling_.tile[label])));
    }
  }

  Coordinates inImage(Coordinates point) const {
    point.pop_back();
    return windows_.inImage(point);
  }

  Vector readPixels(const Coordinates& pixel) {
    if (!staging_) return readImage(lowering_, windows_.image(), pixel, lanes_);
    Coordinates inBox = inImage(corner_);
    for (size_t axis = 0; axis < pixel.size(); ++axis) inBox[axis] = pixel[axis] - inBox[axis];
    return staging_->at(inBox);
  }

  void computeTile(const Coordinates& tile, Expr continues, Expr isLast) {
    Coordinates first = corner_;
    for (size_t i = 0; int label : inBlock_) {
      const int64_t size = tiling_.tile[label];
      Expr index = floorDiv(first[label], size) + tile[i++];
      // The symbol's bounds prove that only a tile's outer pixels can be padding.
      if (!staging_) index = b_.bind("tile", index, ceilDiv(tiling_.extents[label], size));
      first[label] = index * size;
    }
    const auto forEachVector = [&](const std::function<void(kernel::Ref, kernel::Ref)>& body) {
      for (int64_t i = 0; partial_ && i < tileVectors(); ++i) {
        body(accumulator(0, 0, i),
             b_.vectorAt(*partial_, flatten(tile, tilesOfBlock()) * tileVectors() + i, lanes_));
      }
    };
    for (int64_t i = 0; i < tileVectors(); ++i) accumulator(0, 0, i) = 0;
    b_.when(continues, [&] { forEachVector([](auto own, auto saved) { own = saved; }); });

    Axes taps = windows_.taps();
    std::erase(taps, tiling_.sharedTap);
    // Unrolled, the addresses of pixels in place are worked out once for all a block's vectors.
    const int64_t unrolled =
        staging_ ? kUnrolledProducts / (tileVectors() * sharedTaps()) : matmul_.k().value();
    b_.loopNest("tap", pick(tiling_.extents, taps), unrolled, [&](const Coordinates& tap) {
      Coordinates point = first;
      for (size_t i = 0; i < taps.size(); ++i) point[taps[i]] = tap[i];
      addLineOfTaps(point);
    });

    b_.when(negate(isLast), [&] { forEachVector([](auto own, auto saved) { saved = own; }); });
    b_.when(isLast, [&] { write(first); });
  }

  int64_t sharedTaps() const { return tiling_.extents[tiling_.sharedTap].value(); }

  /// Goes pixel by pixel along the run, and adds each to all the results whose windows hold it.
  void addLineOfTaps(const Coordinates& point) {
    const auto stepAlong = [&](int label) {
      return label == tiling_.none ? 0 : windows_.strideOf(label);
    };
    const int64_t tapStep = stepAlong(tiling_.sharedTap);
    const int64_t runStep = stepAlong(tiling_.runLabel);
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
    for (int64_t tap = 0; tap < sharedTaps(); ++tap) {
      for (int64_t position = 0; position < run_; ++position) {
        readers[tap * tapStep + position * runStep].emplace_back(tap, position);
      }
    }

    std::vector<std::vector<Vector>> weights(sharedTaps());
    for (const auto& [offset, pairs] : readers) {
      for (int64_t v = 0; v < vectors_; ++v) {
        Coordinates at = point;
        at[tiling_.laneLabel] = at[tiling_.laneLabel] + v * lanes_ + kernel::lane(lanes_);
        at[tiling_.sharedTap] = pairs[0].first;
        at[tiling_.runLabel] = at[tiling_.runLabel] + pairs[0].second;
        const Vector x = readPixels(inImage(at));
        for (const auto& [tap, position] : pairs) {
          if (weights[tap].empty()) weights[tap] = readWeights(point, tap);
          for (int64_t filter = 0; filter < filters_; ++filter) {
            const kernel::Ref sum = accumulator(position, v, filter);
            sum = fma(x, weights[tap][filter], sum);
          }
        }
      }
    }
  }

  /// One for each filter.
  std::vector<Vector> readWeights(Coordinates point, int64_t tap) {
    Expr& along = point[tiling_.laneLabel];
    along = along + kernel::lane(lanes_);
    const Expr mask =
        tiling_.isAlongGroups ? less(along, tiling_.extents[tiling_.laneLabel]) : always();
    point[tiling_.sharedTap] = tap;
    std::vector<Vector> weights(filters_);
    for (int64_t filter = 0; filter < filters_; ++filter) {
      matmul_.parts().place(point, matmul_.parts().n, filter);
      const MaskedIndex index{pick(point, lowering_.group.anchor->as<Contract>()->rhs), mask,
                              lanes_};
      weights[filter] = cast(lowering_.reader.read(matmul_.rhs(), index), matmul_.accumulator());
    }
    return weights;
  }

  void write(const Coordinates& first) {
    for (int64_t position = 0; position < run_; ++position) {
      Coordinates point = first;
      const Expr inRun = point[tiling_.runLabel] = first[tiling_.runLabel] + position;
      b_.when(less(inRun, tiling_.extents[tiling_.runLabel]), [&] {
        for (int64_t i = 0; i < vectors_ * filters_; ++i) {
          const Expr along =
              first[tiling_.laneLabel] + i / filters_ * lanes_ + kernel::lane(lanes_);
          point[tiling_.laneLabel] = along;
          matmul_.parts().place(point, matmul_.parts().n, i % filters_);
          lowering_.writer.write({{point.begin(), point.begin() + lowering_.group.anchor->rank()},
                                  less(along, tiling_.extents[tiling_.laneLabel]),
                                  lanes_},
                                 accumulator(position, 0, i));
        }
      });
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Matmul matmul_;
  Windowed windows_;
  StencilTiling tiling_;
  int lanes_;
  int64_t run_;
  int64_t vectors_;
  int64_t filters_;
  /// The labels of a block's rows, runs and vectors.
  Axes inBlock_;
  std::optional<StencilStaging> staging_;
  kernel::ArrayId accumulators_;
  /// The accumulators of a block's tiles between one channel and the next.
  std::optional<kernel::ArrayId> partial_;
  /// The block's first result and the channel at hand, by label.
  Coordinates corner_;
  /// Along each of `inBlock_`: fewer than a whole block's at the results' ends.
  Shape tiles_;
};

void lowerStencil(Lowering& lowering, const Config& config, const CpuTarget& target) {
  Stencil(lowering, config, target).build();
}

}  // namespace

const Template kStencil{"stencil", stencilCandidates, lowerStencil};

}  // namespace salicon::cpu
