#pragma once

#include <vector>

#include "ir/plan/plan.h"

namespace salicon {

/// A piece of a Concat that is computed straight into it, from `start` on.
struct InPlaceConcat {
  Value concat = nullptr;
  Expr start;
};

/// Which of a graph's stored values have no buffer of their own.
struct Sharing {
  /// The value that takes over a value's buffer, by overwriting it.
  ValueMap<Value> inPlaceAliases;
  ValueMap<InPlaceConcat> inPlaceConcats;
};

/// A Scatter or a Loop overwrites its operand. So does any kernel at or near the peak. A
/// Concat of computed values loses its group unless holding it from the first piece on would raise
/// the peak. Values share only with others of the same layout and storage type.
Sharing shareStorage(const Graph& graph, std::vector<Group>& groups, const ValueMap<Axes>& layouts,
                     const ValueMap<DType>& storageTypes);

/// The Result node among a control group's results, or null if nothing reads that one.
Value resultOf(const Group& control, int index);

/// Whether the group reads each element of the source only to compute the results at that position.
bool readsElementwise(const Group& group, Value source);

/// Whether the group only copies its source, leaving the elements in their row-major order.
bool onlyReshapes(const Group& group);

}  // namespace salicon
