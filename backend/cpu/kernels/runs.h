#pragma once

#include "backend/common/lowering.h"
#include "backend/common/mapping.h"
#include "ir/plan/target.h"

// How the CPU's kernels walk a box with vectors, and share it among tasks.
namespace salicon::cpu {

/// The vector operations that make a task worth handing to a thread.
inline constexpr int64_t kTaskOperations = 1024;

/// The lanes of a vector register of F32, narrowed while half of them would cover `extent`.
int lanesFor(const CpuTarget& target, int64_t extent);

/// A box whose innermost axes are merged into one run, for vectors to walk along.
struct Runs {
  Shape outer;
  Shape merged;
  Expr length;
  int lanes;

  Runs(const Shape& box, size_t mergedAxes, const CpuTarget& target);

  /// With several registers in a vector, where the runs are long: an accumulator then has several
  /// sums in flight, and a step across the runs takes several lines of the cache.
  Runs widened(int mostRegisters) const;

  Expr vectors() const { return ceilDiv(length, lanes); }

  /// The lanes of the vector at `index` in the run at `outerPosition`.
  MaskedIndex select(Coordinates outerPosition, Expr index, bool isWhole) const;

  /// Visits `count` vectors from `first` on. Only the last of the run is masked.
  void walk(kernel::Builder& b, const Coordinates& outerPosition, Expr first, Expr count,
            const std::function<void(const MaskedIndex&)>& body) const;
};

/// Gives each task about kTaskOperations of a box of units, along its innermost axis if that is
/// long enough, so that the outer coordinates are worked out once.
Mapping overUnits(kernel::Builder& b, Shape units, int64_t operationsPerUnit,
                  const std::function<void(const Coordinates&)>& body);

}  // namespace salicon::cpu
