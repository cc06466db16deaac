#pragma once

#include <algorithm>
#include <map>

#include "ir/expr/expr.h"

namespace salicon {

/// The run that a cost is estimated for: values of some dimensions, with the rest at their upper
/// bounds. It says what a kernel should be fast at, and never what it must be right for.
struct RunSize {
  std::map<Expr, int64_t, Expr::Order> values;

  bool isLargest() const { return values.empty(); }

  /// The most that a count is in that run, and at least 1.
  int64_t operator()(Expr count) const {
    const auto bounds = [&](Expr symbol) {
      const auto found = values.find(symbol);
      return found == values.end() ? symbol.bounds() : Interval{found->second, found->second};
    };
    return std::max<int64_t>((isLargest() ? count.bounds() : boundsWhere(count, bounds)).max, 1);
  }
};

}  // namespace salicon
