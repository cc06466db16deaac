#pragma once

#include "backend/common/matmul.h"

namespace salicon::cpu {

/// A matmul's left operand in two workspaces, rounded to I8 with a scale for each block of K.
///
/// A byte of weights holds `planes` neighbouring codes, and one mask takes the same plane from four
/// bytes. So each run of `4 * planes` terms is stored with the four of each plane together.
class Int8Blocks {
 public:
  /// With room for `rows` rows.
  static std::vector<WorkspaceNeeds> workspaces(const Matmul& matmul, Expr rows, int64_t blockSize);

  /// With a `commonZero`, all the weights have that zero point.
  Int8Blocks(Lowering& lowering, const Matmul& matmul, int blockSize, int planes,
             std::optional<int64_t> commonZero);

  Expr blocks() const { return floorDiv(matmul_.k(), blockSize_); }

  void roundRow(Expr row) const;

  /// The block's four codes from `first` on, in the order in which they are stored.
  kernel::Vector codes(Expr row, Expr block, Expr first) const;
  kernel::Vector scale(Expr row, Expr block, int lanes) const;
  /// What the weights' zero point adds to the block's product. For a common one it is an I32, to be
  /// added before scaling. Otherwise it is an F32 that is still to be multiplied by the zero point.
  kernel::Vector offset(Expr row, Expr block, int lanes) const;

 private:
  kernel::Address parameter(Expr row, Expr block, int which) const;

  Lowering& lowering_;
  kernel::Builder& b_;
  const Matmul& matmul_;
  int blockSize_;
  int planes_;
  std::optional<int64_t> commonZero_;
  kernel::ArrayId codes_;
  kernel::ArrayId parameters_;
};

}  // namespace salicon::cpu
