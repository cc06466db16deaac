#pragma once

#include <optional>
#include <vector>

#include "ir/kernel/kernel.h"

namespace salicon {

/// The elements of a vector access that are no run, but lie at constant distances. Where they are
/// close, as with a stride of 2, a few runs and a shuffle reach them sooner than a gather.
struct LanePattern {
  /// Neighbouring elements, from `first` after that of lane 0.
  struct Window {
    int64_t first = 0;
    int size = 1;
  };

  /// Of each lane's element from that of lane 0.
  std::vector<int64_t> distances;
  /// They cover the elements, and each starts and ends at one. None is over `widest`.
  std::vector<Window> windows;

  /// Nothing if the distances are not constant, or if they need a window for most of the lanes.
  static std::optional<LanePattern> of(Expr offset, int lanes, int widest);
};

}  // namespace salicon
