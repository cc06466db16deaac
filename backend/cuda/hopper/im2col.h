#pragma once

#include "backend/common/matmul.h"
#include "backend/cuda/hopper/box.h"

namespace salicon::cuda {

/// Reads a convolution's left operand by bulk copies in im2col mode. One copy takes some channels
/// under one tap of the filter, for neighbouring positions of the result, and pads with zeros.
class Im2colReader {
 public:
  /// Nothing unless the operand is windows of a channels-last image, within the hardware's limits,
  /// and no step of the tile's K spans two taps.
  static std::optional<Im2colReader> find(Lowering& lowering, const Matmul& matmul,
                                          const Tile& tile, const BoxFormat& format);

  void copy(const kernel::Address& to, const kernel::Address& barrier, Expr batch, Expr firstRow,
            Expr firstK) const;
  int tensorMap() const { return map_; }

 private:
  Im2colReader(kernel::Builder& b, Contraction parts) : b_(&b), parts_(std::move(parts)) {}

  kernel::Builder* b_;
  Contraction parts_;
  int map_ = 0;
  /// For each label.
  Coordinates symbols_;
  /// What the instruction takes, in those symbols: the first pixel's coordinates, and then the
  /// tap's offsets.
  Coordinates arguments_;
};

}  // namespace salicon::cuda
