#pragma once

#include <array>

#include "backend/common/lowering.h"

namespace salicon {

/// The two coordinates of the lower corner, and then those of the upper.
struct Corners {
  static constexpr int kCount = 4;
  std::array<kernel::Vector, kCount> at;
};

/// The operands and the result of a NonMaxSuppression, for one class of one image.
class SuppressionLine {
 public:
  SuppressionLine(Lowering& lowering, Coordinates imageAndClass);

  static bool suits(const Group& group);
  /// The images and the classes.
  static Shape linesOf(Value anchor) { return {anchor->shape()[0], anchor->shape()[1]}; }
  static Expr boxesOf(Value anchor) { return anchor->operands[2]->shape()[2]; }
  static Expr mostOf(Value anchor) { return anchor->asComposite<NonMaxSuppression>()->most; }
  static DType floatOf(Value anchor) { return computeType(anchor->operands[0]->dtype()); }

  /// How many boxes it may keep.
  Expr limit() const { return limit_; }

  /// `box` may mention the lane, and may lie past the last.
  kernel::Vector scoreOf(Expr box, int lanes) const;
  kernel::Vector takesPart(const kernel::Vector& score, Expr box) const;
  Corners cornersOf(Expr box, Expr mask = always()) const;
  kernel::Vector overlap(const Corners& lhs, const Corners& rhs) const;

  void writeKept(Expr rank, const kernel::Vector& box) const;
  void writeCount(Expr count) const;
  /// Fills the places of the ranks from `rank` on, one for each lane.
  void writeUnused(Expr rank, int lanes) const;

 private:
  Lowering& lowering_;
  Value anchor_;
  Coordinates line_;
  Expr limit_;
  kernel::Vector mostOverlap_;
  std::optional<kernel::Vector> scoreThreshold_;
};

}  // namespace salicon
