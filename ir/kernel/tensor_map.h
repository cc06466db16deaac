#pragma once

#include <optional>
#include <vector>

#include "ir/types/type.h"

namespace salicon::kernel {

/// A strided tensor within one of a kernel's buffers, which bulk tensor copies read in boxes. The
/// runtime encodes it as a CUtensorMap. Axes are innermost first, and there are at most five. What
/// lies outside the extents reads as zeros.
struct TensorMap {
  /// How an image's pixels are gathered under one tap of a filter. Its axes are the channel, the
  /// spatial ones and the batch, and each list here has an item for each spatial axis.
  struct Im2col {
    /// The first position of a filter's first tap, and its last less the image's last.
    std::vector<int> lowerCorner;
    std::vector<int> upperCorner;
    std::vector<int> strides;
    bool operator==(const Im2col&) const = default;
  };

  /// The index of the kernel's buffer, which is also that of the launch's argument.
  int buffer = 0;
  /// 1, 2 or 4.
  int elementBytes = 2;
  /// The elements are F32, and the copy rounds them to TF32.
  bool roundsToTF32 = false;
  /// Where the tensor starts in the buffer, in bytes: a multiple of 16.
  Expr start;
  /// Each is positive in any launch that has a task.
  Shape extents;
  /// In bytes, for each axis but the first, whose elements are neighbours: multiples of 16.
  Shape strides;
  /// What one copy moves along each axis. With `im2col` it has two items: channels and pixels.
  std::vector<int> box;
  /// The span in which 16-byte chunks are swizzled in shared memory: 0, 32, 64 or 128.
  int swizzleBytes = 128;
  std::optional<Im2col> im2col;

  bool operator==(const TensorMap&) const = default;
};

}  // namespace salicon::kernel
