#pragma once

#include <variant>
#include <vector>

#include "ir/types/type.h"

namespace salicon {

/// The same elements in row-major order, under another shape.
struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};

/// Result axis `i` is source axis `order[i]`.
struct Permute {
  Axes order;
  bool operator==(const Permute&) const = default;
};

/// Along `axis`, result element `i` of `count` is source element `start + i * step`.
struct Slice {
  int axis = 0;
  Expr start;
  Expr count;
  int64_t step = 1;
  bool operator==(const Slice&) const = default;
};

/// Surrounds the source with `fill`, by amounts that are given for every axis and not negative.
struct Pad {
  std::vector<Expr> before;
  std::vector<Expr> after;
  Scalar fill;
  bool operator==(const Pad&) const = default;
};

/// Repeats the axes of extent 1 to reach `shape`, which has the source's rank.
struct Broadcast {
  Shape shape;
  bool operator==(const Broadcast&) const = default;
};

/// Slides a window along `axis`, which then counts the positions where the whole window fits.
/// A new last axis runs over the window: (p, w) is source element `p * stride + w * dilation`.
struct Window {
  int axis = 0;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool operator==(const Window&) const = default;
};

/// A way to look at a tensor's elements without computing on them.
using ViewStep = std::variant<Reshape, Permute, Slice, Pad, Broadcast, Window>;

Shape resultShape(const ViewStep& step, const Shape& source);

struct SourcePosition {
  Coordinates coordinates;
  /// False where the result is padding, and the coordinates lie outside the source.
  Expr inside = always();
};

/// The index map: where the result's element at `position` comes from.
SourcePosition sourcePosition(const ViewStep& step, const Shape& source,
                              const Coordinates& position);

/// Whether the step shows every source element exactly once, and nothing else.
bool isInvertible(const ViewStep& step);
/// The step that undoes an invertible one.
ViewStep inverse(const ViewStep& step, const Shape& source);

/// Whether some source element appears in the result more than once.
bool repeatsElements(const ViewStep& step);

}  // namespace salicon
