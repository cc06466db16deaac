#pragma once

#include "backend/common/lowering.h"
#include "ir/graph/recurrence.h"

// What both targets' kernels for a Recurrence share: all but the matmul and who does which part.
//
// A kernel has one of two forms. In one, a task has all the units of its sequences and runs all the
// steps. In the other, which is *stepwise*, tasks share out the units, so each step is a launch.
namespace salicon {

/// The sizes of a Recurrence.
struct RecurrentLayer {
  /// Nothing if the group has no Recurrence, or one whose size is open or 0.
  static std::optional<RecurrentLayer> of(const Group& group);

  Value node;
  const Recurrence& op;
  int64_t directions;
  Expr steps;
  Expr batch;
  int64_t size;

  /// A step has a second stage for its late gates.
  int stages() const { return op.lateGates > 0 ? 2 : 1; }
  int firstGateOf(int stage) const { return stage == 0 ? 0 : op.gates - op.lateGates; }
  int gatesOf(int stage) const { return stage == 0 ? op.gates - op.lateGates : op.lateGates; }
  /// Those of one direction.
  int64_t weightCount() const { return op.gates * size * size; }
  /// How many vectors of `size` a kernel keeps for each sequence.
  int slots() const;
  /// A stepwise kernel keeps those in a workspace, `width` apart.
  Needs needs(std::optional<Panel> panel, bool isStepwise, int64_t width) const;
};

/// Neighbouring units of one sequence.
struct Units {
  Expr sequence;
  /// It mentions the lane.
  Expr unit;
  int lanes = 1;
};

/// Builds the steps of one direction.
class RecurrentCell {
 public:
  /// For a stepwise kernel.
  RecurrentCell(Lowering& lowering, const RecurrentLayer& layer, int direction, int64_t width);
  /// For a task that keeps its sequences, from `first` on, in an array of its own.
  RecurrentCell(Lowering& lowering, const RecurrentLayer& layer, int direction, int64_t width,
                kernel::ArrayId memory, Expr first);

  /// Runs `start` and then each stage of each step, or the one of those that this launch is for.
  void forEachPhase(const std::function<void()>& start,
                    const std::function<void(Expr step, int stage)>& advance) const;

  /// Gives the units their first states.
  void start(const Units& units) const;
  /// What a stage's weights multiply.
  kernel::Vector left(Expr step, int stage, Expr sequence, Expr k, int lanes, Expr mask) const;
  kernel::Vector weights(Expr gate, Expr unit, Expr k, int lanes, Expr mask) const;
  /// Runs the cell, given the products of a stage's gates, and writes what it gives.
  void finish(Expr step, int stage, const Units& units, std::vector<kernel::Vector> products) const;

 private:
  kernel::Address addressOf(Expr slot, Expr sequence, Expr unit) const;
  kernel::Ref at(Expr slot, const Units& units) const;
  kernel::Vector read(Value operand, Coordinates position, const Units& units) const;
  void write(Expr row, const Units& units, const kernel::Vector& value) const;

  Lowering& lowering_;
  const RecurrentLayer& layer_;
  int direction_;
  DirectionOperands operands_;
  int64_t width_;
  kernel::ArrayId memory_;
  /// The memory is [sequences, slots, width], and this is where sequence 0 would be.
  Expr origin_;
  bool isStepwise_ = false;
};

}  // namespace salicon
