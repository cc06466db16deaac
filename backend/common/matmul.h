#pragma once

#include "backend/common/lowering.h"
#include "ir/graph/contraction.h"

namespace salicon {

/// A group's Contract as a batch of matmuls with flat indices. A convolution is one whose
/// left operand is read through windows.
class Matmul {
 public:
  explicit Matmul(Value anchor);

  const Contraction& parts() const { return parts_; }
  const KernelConfig& config() const { return anchor_->as<Contract>()->config; }
  DType operandType() const { return anchor_->as<Contract>()->operandType; }
  DType accumulator() const { return anchor_->as<Contract>()->accumulator; }
  Value lhs() const { return anchor_->operands[0]; }
  Value rhs() const { return anchor_->operands[1]; }

  Expr batches() const { return parts_.count(parts_.batch); }
  Expr m() const { return parts_.count(parts_.m); }
  Expr n() const { return parts_.count(parts_.n); }
  Expr k() const { return parts_.count(parts_.k); }

  /// Masked beyond M and K.
  MaskedIndex ofLhs(Expr batch, Expr row, Expr kIndex, int lanes) const;
  /// Not masked: the operand is packed in whole panels.
  MaskedIndex ofRhs(Expr batch, Expr kIndex, Expr column, int lanes) const;
  /// Masked beyond M and N.
  MaskedIndex ofResult(Expr batch, Expr row, Expr column, int lanes) const;

  /// Whether a tiled schedule can compute it and has anything to gain.
  bool suitsTiles() const;

  /// How constant weights are packed already, if this node is a variant of one that has a choice.
  std::optional<Panel> sharedPanel() const;

  /// Whether a schedule may compute the right operand. See KernelConfig::computesRhs.
  bool hasComputedWeights() const;

 private:
  Coordinates point(Expr batch, Expr row, Expr column, Expr kIndex) const;

  Value anchor_;
  Contraction parts_;
};

}  // namespace salicon
