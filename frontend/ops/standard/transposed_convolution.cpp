// Along an axis, result `q * stride + r` sums `image[q - t] * filter[t * stride + r]` over t. For
// each *phase* r that is a plain convolution, and one with more channels computes all the phases
// that have as many taps. No filter is filled up with zeros, since 0 times a NaN or an infinity
// would carry that beyond its window.
#include "frontend/ops/standard/transposed_convolution.h"

#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "frontend/node/support.h"

namespace salicon::frontend {
namespace {

/// Neighbouring phases whose taps are neighbours too, and meet the same pixels.
struct PhaseRun {
  int64_t phases = 1;
  int64_t firstTap = 0;
  /// Of each phase.
  int64_t taps = 0;
  /// The first tap reads the pixel this far before the result's.
  int64_t lag = 0;
  /// The phases after these that no tap reaches.
  int64_t gap = 0;
};

/// How one spatial axis is split into phases.
struct Polyphase {
  /// Between one phase's taps: in the filter, and in the image.
  int64_t tapStep;
  int64_t dilation;
  std::vector<PhaseRun> runs;
  /// Every run computes the positions `q` from `first` up to `end`.
  Expr first;
  Expr end;

  Polyphase(const Windows& windows, int i, Expr pixels, Expr extent)
      : tapStep(windows.strides[i] / std::gcd(windows.strides[i], windows.dilations[i])),
        dilation(windows.dilations[i] / std::gcd(windows.strides[i], windows.dilations[i])),
        first(floorDiv(windows.before[i], windows.strides[i])),
        end(ceilDiv(windows.before[i] + extent, windows.strides[i])) {
    const int64_t stride = windows.strides[i];
    std::map<int64_t, PhaseRun> byPhase;
    for (int64_t tap = 0; tap < std::min(windows.sizes[i], tapStep); ++tap) {
      const int64_t offset = tap * windows.dilations[i];
      byPhase[offset % stride] = {.firstTap = tap,
                                  .taps = ceilDiv(windows.sizes[i] - tap, tapStep).value(),
                                  .lag = offset / stride};
    }
    for (int64_t next = stride; auto& [phase, run] : byPhase | std::views::reverse) {
      run.gap = std::exchange(next, phase) - phase - 1;
    }
    for (const PhaseRun& run : byPhase | std::views::values) {
      first = min(first, reachOf(run));
      end = max(end, pixels + run.lag);
      if (runs.empty() || !continues(runs.back(), run)) {
        runs.push_back(run);
      } else {
        ++runs.back().phases;
        runs.back().gap = run.gap;
      }
    }
  }

  int64_t reachOf(const PhaseRun& run) const { return run.lag + (run.taps - 1) * dilation; }

  static bool continues(const PhaseRun& run, const PhaseRun& next) {
    return run.gap == 0 && next.taps == run.taps && next.lag == run.lag &&
           next.firstTap == run.firstTap + run.phases;
  }
};

class TransposedConvolution {
 public:
  TransposedConvolution(Builder& b, Value image, Value filters, int64_t groups,
                        std::vector<Polyphase> axes)
      : b_(b), image_(image), filters_(filters), groups_(groups), axes_(std::move(axes)) {}

  /// [N, groups, phases..., O / groups, positions...], given a run for each of the first axes.
  Value allPhases(std::vector<PhaseRun> chosen) {
    if (chosen.size() == axes_.size()) {
      const Value result = convolve(chosen);
      Shape split{result->shape()[0], groups_};
      for (const PhaseRun& run : chosen) split.emplace_back(run.phases);
      split.push_back(filters_->shape()[1]);
      split.insert(split.end(), result->shape().begin() + 2, result->shape().end());
      return b_.reshape(result, split);
    }
    const auto axis = static_cast<int>(chosen.size());
    std::vector<Value> pieces;
    chosen.emplace_back();
    for (const PhaseRun& run : axes_[axis].runs) {
      chosen.back() = run;
      pieces.push_back(b_.padAxis(allPhases(chosen), 2 + axis, 0, run.gap));
    }
    return pieces.size() == 1 ? pieces[0] : b_.concat(pieces, 2 + axis);
  }

  /// [N, groups * phases * O / groups, positions...], given a run for each axis.
  Value convolve(const std::vector<PhaseRun>& chosen) {
    Convolution convolution{.strides = Integers(axes_.size(), 1), .groups = groups_};
    for (size_t i = 0; i < axes_.size(); ++i) {
      convolution.dilations.push_back(axes_[i].dilation);
      convolution.padBefore.push_back(axes_[i].reachOf(chosen[i]) - axes_[i].first);
      convolution.padAfter.push_back(max(axes_[i].end - chosen[i].lag - image_->shape()[2 + i], 0));
    }
    return b_.composite(convolution, {image_, filtersOf(chosen)});
  }

 private:
  /// [groups * phases * O / groups, C / groups, taps...]
  Value filtersOf(const std::vector<PhaseRun>& chosen) {
    Value filters = filters_;
    const Expr inputs = floorDiv(filters->shape()[0], groups_);
    Shape split{groups_, inputs, filters->shape()[1]};
    Shape result{groups_ * filters->shape()[1], inputs};
    Axes order{0};
    Axes taps;
    for (int i = 0; const PhaseRun& run : chosen) {
      const int64_t step = axes_[i].tapStep;
      filters = b_.slice(filters, 2 + i, run.firstTap, (run.taps - 1) * step + run.phases);
      filters = b_.padAxis(filters, 2 + i, 0, step - run.phases);
      split.insert(split.end(), {run.taps, step});
      result[0] = result[0] * run.phases;
      result.emplace_back(run.taps);
      taps.push_back(3 + 2 * i);
      order.push_back(4 + 2 * i++);
    }
    filters = b_.reshape(filters, split);
    for (size_t i = 0; i < chosen.size(); ++i) {
      filters = reverse(b_, b_.slice(filters, taps[i] + 1, 0, chosen[i].phases), taps[i]);
    }
    order.insert(order.end(), {2, 1});
    order.insert(order.end(), taps.begin(), taps.end());
    return b_.reshape(b_.permute(filters, order), result);
  }

  Builder& b_;
  Value image_;
  Value filters_;
  int64_t groups_;
  std::vector<Polyphase> axes_;
};

/// Moves the phases of [N, groups, phases..., O / groups, positions...] between the pixels.
Value interleavePhases(Builder& b, Value phases, int count) {
  const Shape& shape = phases->shape();
  Shape result{shape[0], shape[1] * shape[2 + count]};
  Axes order{0, 1, 2 + count};
  for (int i = 0; i < count; ++i) {
    result.push_back(shape[3 + count + i] * shape[2 + i]);
    order.insert(order.end(), {3 + count + i, 2 + i});
  }
  return b.reshape(b.permute(phases, order), result);
}

}  // namespace

Value convolveTransposed(Builder& b, Value image, Value filters, const Windows& windows,
                         int64_t groups, const Shape& extents) {
  std::vector<Polyphase> axes;
  std::vector<PhaseRun> firstRuns(windows.count());
  for (int i = 0; i < windows.count(); ++i) {
    firstRuns[i] = axes.emplace_back(windows, i, image->shape()[2 + i], extents[i]).runs[0];
  }
  TransposedConvolution convolution(b, image, filters, groups, axes);
  Value result = windows.strides == Integers(windows.count(), 1)
                     ? convolution.convolve(firstRuns)
                     : interleavePhases(b, convolution.allPhases({}), windows.count());
  for (int i = 0; i < windows.count(); ++i) {
    const Expr start = windows.before[i] - axes[i].first * windows.strides[i];
    result = b.slice(result, 2 + i, start, extents[i]);
  }
  return result;
}

}  // namespace salicon::frontend
