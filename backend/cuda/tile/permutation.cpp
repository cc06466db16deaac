#include "backend/cuda/tile/permutation.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <ranges>

#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

/// A block's threads each get several, to repay its barrier and its arithmetic on indices.
constexpr int64_t kWantedElements = 2048;
/// An axis that keeps its stride for longer is taken to keep it throughout.
constexpr int64_t kLongestProbe = 4096;

/// The next multiple of `part` that divides `extent`, which must be more than `part`.
int64_t nextDivisor(int64_t part, int64_t extent) {
  int64_t next = 2 * part;
  while (extent % next != 0) next += part;
  return next;
}

}  // namespace

std::optional<Permutation> Permutation::of(const Shape& shape, const Axes& order,
                                           const Coordinates& position, Expr offset,
                                           Sectors sectors, int64_t mostElements) {
  const auto offsetAt = [&](int axis, int64_t coordinate) {
    return substitute(offset, [&](Expr it) { return it == position[axis] ? coordinate : 0; })
        .value();
  };
  Permutation whole;
  whole.rank_ = static_cast<int>(shape.size());
  int64_t resultStride = 1;
  for (int axis : order | std::views::reverse) {
    const int64_t first = offsetAt(axis, 0);
    for (int64_t step = 1, left = shape[axis].value(); left > 1;) {
      const int64_t stride = offsetAt(axis, step) - first;
      int64_t run = strideOf(offset, position[axis]) ? left : 2;
      while (run < left && offsetAt(axis, run * step) - first == run * stride)
        run = run < kLongestProbe ? run + 1 : left;
      const int64_t extent = std::gcd(run, left) > 1 ? std::gcd(run, left) : left;
      whole.digits_.push_back({axis, extent, step, stride, resultStride});
      step *= extent;
      resultStride *= extent;
      left /= extent;
    }
  }
  if (whole.digits_.empty() || std::abs(whole.digits_[0].sourceStride) <= 1) return std::nullopt;

  // Runs of odd lengths may reach whole sectors only in a tile that is too large.
  for (const Sectors aligned : {sectors, Sectors()}) {
    Permutation tiled = whole;
    tiled.takeRun(Side::Result, aligned.result);
    if (tiled.takeRun(Side::Source, aligned.source) < sectors.source) return std::nullopt;
    if (tiled.tileElements() > mostElements) continue;
    tiled.grow(mostElements);
    tiled.assignSlots();
    return tiled;
  }
  return std::nullopt;
}

std::vector<size_t> Permutation::orderOf(Side side) const {
  std::vector<size_t> order(digits_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const int64_t stride = std::abs(digits_[i].stride(side));
    return stride == 0 ? std::numeric_limits<int64_t>::max() : stride;
  });
  return order;
}

int64_t Permutation::takeRun(Side side, int64_t sector) {
  const auto isEnough = [&](int64_t run) { return run >= kWarpThreads && run % sector == 0; };
  int64_t run = 1;
  for (size_t i : orderOf(side)) {
    Digit& digit = digits_[i];
    if (isEnough(run) || std::abs(digit.stride(side)) != run) break;
    while (digit.inTile < digit.extent && !isEnough(run * digit.inTile))
      digit.inTile = nextDivisor(digit.inTile, digit.extent);
    run *= digit.inTile;
  }
  return run;
}

void Permutation::grow(int64_t mostElements) {
  for (Digit& digit : digits_) {
    while (digit.inTile < digit.extent && tileElements() < kWantedElements) {
      const int64_t next = nextDivisor(digit.inTile, digit.extent);
      if (tileElements() / digit.inTile * next > mostElements) break;
      digit.inTile = next;
    }
  }
}

/// The side whose innermost digit is shorter has a warp span several digits, and gets neighbouring
/// slots. The other moves along one digit, which decides the swizzle.
void Permutation::assignSlots() {
  const size_t ofSource = orderOf(Side::Source).front();
  const bool followsSource = digits_[ofSource].inTile < digits_[0].inTile;
  across_ = followsSource ? 0 : ofSource;
  int64_t stride = 1;
  for (size_t i : orderOf(followsSource ? Side::Source : Side::Result)) {
    digits_[i].slotStride = stride;
    stride *= digits_[i].inTile;
  }
}

int64_t Permutation::tiles() const {
  int64_t count = 1;
  for (const Digit& digit : digits_) count *= digit.extent / digit.inTile;
  return count;
}

int64_t Permutation::tileElements() const {
  int64_t count = 1;
  for (const Digit& digit : digits_) count *= digit.inTile;
  return count;
}

Permutation::Element Permutation::elementOf(Expr tile, Side side, Expr index) const {
  Element element{.at = Coordinates(rank_)};
  for (const Digit& digit : digits_) {
    const int64_t count = digit.extent / digit.inTile;
    element.at[digit.axis] = element.at[digit.axis] + mod(tile, count) * digit.inTile * digit.step;
    tile = floorDiv(tile, count);
  }
  Expr row;
  for (size_t i : orderOf(side)) {
    const Digit& digit = digits_[i];
    Expr within = mod(index, digit.inTile);
    if (digit.stride(side) < 0) within = digit.inTile - 1 - within;
    element.at[digit.axis] = element.at[digit.axis] + within * digit.step;
    element.slot = element.slot + within * digit.slotStride;
    if (i == across_) row = within;
    index = floorDiv(index, digit.inTile);
  }
  // So many of a warp's rows would share a bank. They rotate apart, within groups of that size.
  const int64_t group = std::gcd(digits_[across_].slotStride, int64_t{kWarpThreads});
  element.slot = floorDiv(element.slot, group) * group +
                 mod(element.slot + floorDiv(row, kWarpThreads / group), group);
  return element;
}

}  // namespace salicon::cuda
