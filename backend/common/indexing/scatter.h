#pragma once

#include "backend/common/lowering.h"

namespace salicon {

/// How a target shares out a Scatter. Its *columns* are the axes after the one that is indexed.
struct ScatterMapping {
  int threads = 1;
  /// Of a vector along columns that have one index.
  int lanes = 1;
  /// The most vectors of columns that a thread takes.
  int64_t vectors = 1;
  /// A thread takes about this many vectors in all, where order leaves a choice.
  int64_t work = 1;
};

/// The elements of the updates' innermost axes along which the index stays the same.
Expr scatteredRowLength(Value scatter);

/// The result's buffer holds the data already. Updates that may meet are one thread's, in order.
void lowerScatter(Lowering& lowering, const ScatterMapping& mapping);

}  // namespace salicon
