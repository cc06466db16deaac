#pragma once

#include "backend/schedule/lowering.h"
#include "ir/contraction.h"

namespace salicon {

/// A group's Contract as a batch of matrix products with flat indices. A convolution is one whose
/// left operand is read through windows.
class MatrixProduct {
 public:
  explicit MatrixProduct(Value anchor);

  const Contraction& parts() const { return parts_; }
  const Choice& choice() const { return anchor_->as<Contract>()->choice; }
  DType factor() const { return anchor_->as<Contract>()->factor; }
  DType accumulator() const { return anchor_->as<Contract>()->accumulator; }
  Value lhs() const { return anchor_->operands[0]; }
  Value rhs() const { return anchor_->operands[1]; }

  Expr batches() const { return parts_.count(parts_.batch); }
  Expr rows() const { return parts_.count(parts_.rows); }
  Expr columns() const { return parts_.count(parts_.columns); }
  Expr depth() const { return parts_.count(parts_.depth); }

  /// Masked beyond the last row and the last term.
  Selection ofLhs(Expr batch, Expr row, Expr term, int lanes) const;
  /// Not masked: the operand is packed in whole panels.
  Selection ofRhs(Expr batch, Expr term, Expr column, int lanes) const;
  /// Masked beyond the last row and the last column.
  Selection ofResult(Expr batch, Expr row, Expr column, int lanes) const;

  /// Whether a tiled schedule can compute it and has anything to gain.
  bool suitsTiles() const;

  /// How constant weights are packed already, if this node is a variant of one that has a choice.
  std::optional<Panel> sharedPanel() const;

  /// Whether a schedule may compute the right operand. See Choice::computesRhs.
  bool hasComputedWeights() const;

 private:
  Coordinates point(Expr batch, Expr row, Expr column, Expr term) const;

  Value anchor_;
  Contraction parts_;
};

}  // namespace salicon
