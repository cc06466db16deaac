#pragma once

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// The attributes that convolutions and pools share, with an entry for each spatial axis.
struct Windows {
  Integers sizes;
  Integers strides;
  Integers dilations;
  std::vector<Expr> before;
  std::vector<Expr> after;
  /// `auto_pad`
  std::string padding;

  int count() const { return static_cast<int>(sizes.size()); }
  /// From a window's first element to its last, inclusive.
  int64_t span(int i) const { return (sizes[i] - 1) * dilations[i] + 1; }
  /// How many windows fit an axis of this extent, once it is padded.
  Expr positions(int i, Expr extent) const {
    return floorDiv(before[i] + extent + after[i] - span(i), strides[i]) + 1;
  }
  bool padsToSame() const { return padding.starts_with("SAME"); }
  /// Shares `total` between both ends of an axis. SAME_UPPER puts an odd element last.
  void splitPadding(int i, Expr total);
  Convolution convolution(int64_t groups) const;
};

/// The spatial extents of a convolution's filters, which must suit the image and `kernel_shape`.
Integers filterSizes(const OnnxNode& node, Value image, Value filters);

/// Reads and checks the attributes, for this many spatial axes. Automatic pads are left 0.
Windows readWindows(const OnnxNode& node, size_t count, Integers sizes);

/// The same, with `auto_pad` worked out for windows that slide over an image [N, C, spatial...].
Windows slidingWindows(const OnnxNode& node, Value image, Integers sizes);

}  // namespace salicon::frontend
