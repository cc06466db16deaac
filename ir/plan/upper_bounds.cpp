// Branch and bound over boxes of the symbols' values: the box that promises most is halved until
// it is a single point. Whenever the search stops, no other box can hold more.

#include "ir/plan/upper_bounds.h"

#include <algorithm>
#include <limits>
#include <queue>

namespace salicon {
namespace {

constexpr int kMostSplits = 20000;

struct Box {
  int64_t most;
  int splits;
  std::vector<Interval> sides;
  /// Of equal boxes the smaller comes first, which reaches a point soon.
  bool operator<(const Box& other) const {
    return std::pair(most, splits) < std::pair(other.most, other.splits);
  }
};

int64_t search(Expr expr, const std::vector<Expr>& conditions) {
  Expr all = always();
  for (Expr condition : conditions) all = both(all, condition);
  std::vector<Expr> symbols = all.symbols();
  const auto sideOf = [&](Expr symbol) {
    return static_cast<size_t>(std::ranges::find(symbols, symbol) - symbols.begin());
  };
  std::priority_queue<Box> boxes;
  const auto consider = [&](std::vector<Interval> sides, int splits) {
    const auto bounds = [&](Expr symbol) {
      return sideOf(symbol) < sides.size() ? sides[sideOf(symbol)] : symbol.bounds();
    };
    if (boundsWhere(all, bounds).max == 0) return;
    const int64_t most = boundsWhere(expr, bounds).max;
    boxes.push({most, splits, std::move(sides)});
  };
  std::vector<Interval> whole(symbols.size());
  std::ranges::transform(symbols, whole.begin(), &Expr::bounds);
  consider(whole, 0);

  const auto width = [](Interval side) { return side.max - side.min; };
  for (int split = 0; split < kMostSplits && !boxes.empty(); ++split) {
    Box box = boxes.top();
    const auto widest = std::ranges::max_element(box.sides, {}, width);
    if (widest == box.sides.end() || width(*widest) == 0) break;
    boxes.pop();
    const auto [low, high] = *widest;
    const int64_t middle = low + (high - low) / 2;
    for (const Interval half : {Interval{low, middle}, Interval{middle + 1, high}}) {
      *widest = half;
      consider(box.sides, box.splits + 1);
    }
  }
  return boxes.empty() ? std::numeric_limits<int64_t>::min() : boxes.top().most;
}

}  // namespace

int64_t UpperBounds::of(Expr expr) const {
  if (conditions_.empty()) return expr.bounds().max;
  const auto [entry, isNew] = known_.try_emplace(expr);
  if (isNew) entry->second = search(expr, conditions_);
  return entry->second;
}

int64_t UpperBounds::bytesOf(const TensorType& type) const {
  const int64_t plain = maxBytes(type);
  if (conditions_.empty()) return plain;
  return std::clamp<int64_t>(of(elementCount(type.shape)), 0,
                             plain / salicon::bytesOf(type.dtype)) *
         salicon::bytesOf(type.dtype);
}

}  // namespace salicon
