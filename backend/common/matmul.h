#pragma once

#include "backend/common/lowering.h"
#include "backend/common/tile.h"
#include "ir/graph/contraction.h"
#include "ir/graph/quantized_weights.h"

namespace salicon {

/// A group's Contract as a batch of matmuls with flat indices. A convolution is one whose
/// left operand is read through windows.
class Matmul {
 public:
  explicit Matmul(Value anchor);
  /// Nothing unless the group's anchor is a Contract.
  static std::optional<Matmul> of(const Group& group);

  const Contraction& parts() const { return parts_; }
  bool allowsTF32() const { return anchor_->as<Contract>()->allowsTF32; }
  DType operandType() const { return anchor_->as<Contract>()->operandType; }
  /// Those that each operand is multiplied in, which differ only among bytes.
  DType lhsType() const { return operandType(); }
  DType rhsType() const { return operandType() == DType::U8 ? DType::I8 : operandType(); }
  const Axes& lhsLabels() const { return anchor_->as<Contract>()->lhs; }
  DType accumulator() const { return anchor_->as<Contract>()->accumulator; }
  /// What the passes were asked to make of the operands.
  OperandNeeds lhsNeeds() const { return needsOf(anchor_, 0); }
  OperandNeeds rhsNeeds() const { return needsOf(anchor_, 1); }
  Value lhs() const { return anchor_->operands[0]; }
  Value rhs() const { return anchor_->operands[1]; }

  Expr batches() const { return parts_.count(parts_.batch); }
  Expr m() const { return parts_.count(parts_.m); }
  Expr n() const { return parts_.count(parts_.n); }
  Expr k() const { return parts_.count(parts_.k); }
  /// The numbers of batches, of tiles along M, and of tiles along N.
  Shape grid(const Tile& tile) const {
    return {batches(), ceilDiv(m(), tile.m), ceilDiv(n(), tile.n)};
  }

  /// Masked beyond M and K.
  MaskedIndex ofLhs(Expr batch, Expr row, Expr kIndex, int lanes) const;
  /// Not masked: the operand is packed in whole panels.
  MaskedIndex ofRhs(Expr batch, Expr kIndex, Expr column, int lanes) const;
  /// The same for a tile that may reach past the last panel.
  MaskedIndex ofPanels(Expr batch, Expr kIndex, Expr column, int lanes) const;
  /// Masked beyond M and N.
  MaskedIndex ofResult(Expr batch, Expr row, Expr column, int lanes) const;

  /// Whether neighbouring columns of the right operand are expected to be neighbours in memory.
  bool rhsLiesAlongN() const;
  bool rhsLiesAlongK() const;
  /// The axis of an operand, 0 or 1, that has this label.
  int axisOf(size_t operand, int label) const;

  /// Whether a tiled kernel can compute it and has anything to gain.
  bool fitsTiles() const;
  /// The same, and packing the right operand pays.
  bool suitsTiles() const;

  /// How constant weights are packed already, if its selection was reopened.
  std::optional<Panel> sharedPanel() const;

  /// Whether each aligned run of so many weights along K has one scale and one zero point.
  bool sharesParameters(const QuantizedWeights& weights, int64_t run) const;
  /// The bytes that hold a column's packed codes from `kIndex` on.
  kernel::Address addressOfCodes(const Reader& reader, const QuantizedWeights& weights, Expr kIndex,
                                 Expr column) const;

  /// Whether a kernel may compute the right operand. See OperandNeeds::isComputed.
  bool hasComputedWeights() const;

 private:
  Coordinates point(Expr batch, Expr row, Expr column, Expr kIndex) const;

  Value anchor_;
  Contraction parts_;
};

}  // namespace salicon
