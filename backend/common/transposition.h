#pragma once

#include "backend/common/lowering.h"

namespace salicon {

/// A group with no anchor, whose results are taken as a batch of matrices. Their memory runs along
/// the columns' axes, and that of the sources along the rows'.
class Transposition {
 public:
  /// Among the axes in the order of the result's memory, the rows' start at `firstRowAxis` and the
  /// columns' at `firstColumnAxis`.
  Transposition(Lowering& lowering, size_t firstRowAxis, size_t firstColumnAxis);

  const Shape& batch() const { return batch_; }
  const Shape& rowAxes() const { return rows_; }
  Expr rows() const { return elementCount(rows_); }
  Expr columns() const { return elementCount(columns_); }

  /// Not masked.
  Coordinates positionOf(Coordinates matrix, Expr row, Expr column) const;

  /// How many of the group's loads are scattered, where `lanes` neighbours lie along the rows or,
  /// for a matrix of one row, along the columns.
  int scatteredLoads(int lanes) const;

 private:
  Lowering& lowering_;
  Axes order_;
  Shape batch_;
  Shape rows_;
  Shape columns_;
};

}  // namespace salicon
