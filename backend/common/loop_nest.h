#pragma once

#include <functional>
#include <vector>

#include "backend/common/lowering.h"
#include "backend/common/mapping.h"

namespace salicon {

/// The general form of a group's work: a box of independent results, each either read directly or
/// combined from a box of terms. A Concat has a loop nest for each piece, and any other group one.
///
/// Positions here have their axes in the order of the result's memory and omit those of extent 1.
class LoopNest {
 public:
  static std::vector<LoopNest> of(Lowering& lowering);

  /// The same work, with the innermost results as two axes, of which the last has `length`.
  LoopNest withRowsOf(int64_t length) const;

  const Shape& results() const { return results_; }
  const Shape& terms() const { return terms_; }
  bool reduces() const { return combiner_.has_value(); }
  Opcode combiner() const { return *combiner_; }
  DType accumulator() const { return accumulator_; }
  kernel::Vector identity(int lanes) const;

  /// Combines `partial` with the terms at `term` of the results at `result`. Lanes that the mask
  /// excludes keep their value if `exact`, and otherwise hold anything.
  kernel::Vector accumulate(const kernel::Vector& partial, const MaskedIndex& result,
                            const Coordinates& term, bool exact) const;

  /// Finishes and stores results. A loop nest that reduces passes their totals.
  void write(const MaskedIndex& result, std::optional<kernel::Vector> total = std::nullopt) const;

 private:
  LoopNest(Lowering& lowering, Value piece, const Shape& shape, const Axes& order);
  /// The position among the axes of the loop nest's own shape.
  Coordinates logical(const Coordinates& result) const;

  Lowering* lowering_;
  /// The piece of a Concat, and where along its axis the piece starts.
  Value piece_;
  Expr pieceStart_;
  int rank_;
  Axes order_;
  Shape results_;
  /// Axes of a Reduce's operand, or labels of a Contract.
  Axes termAxes_;
  Shape terms_;
  std::optional<Opcode> combiner_;
  DType accumulator_ = DType::F32;
};

/// Builds one kernel for all the group's loop nests, each laid out as `map` says.
void lowerLoopNests(Lowering& lowering, int threads, const std::function<Mapping(LoopNest&)>& map);

}  // namespace salicon
