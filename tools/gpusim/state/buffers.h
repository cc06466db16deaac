#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/core/tables.h"

namespace salicon::gpusim {

/// Device addresses, from `first` up to `end`.
struct Range {
  uint64_t first = ~uint64_t{0};
  uint64_t end = 0;

  bool isEmpty() const { return first >= end; }
  bool holds(Range other) const { return first <= other.first && other.end <= end; }
  bool overlaps(Range other) const {
    return std::max(first, other.first) < std::min(end, other.end);
  }
  void include(Range other) { *this = {std::min(first, other.first), std::max(end, other.end)}; }
  auto operator<=>(const Range&) const = default;
};

/// The memory behind one of a kernel's pointer arguments.
struct Buffer {
  Range range;
  SaliconUse use = kSaliconUpdates;
  /// Whether the kernel may write any of it, through this argument or another.
  bool mayChange = true;
};

struct Buffers {
  std::vector<Buffer> list;
  /// Whether they come from a library's plan, with one for each pointer argument, and are all that
  /// the kernel may touch. If not, each reaches to the next or to its allocation's end.
  bool arePlanned = false;
};

/// The stretch of a buffer that some work read, or wrote.
struct Touch {
  Range range;
  bool writes = false;
  auto operator<=>(const Touch&) const = default;
};

}  // namespace salicon::gpusim
