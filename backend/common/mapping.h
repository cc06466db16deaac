#pragma once

#include <functional>
#include <vector>

#include "ir/kernel/builder.h"

namespace salicon {

/// One way to lay some work out over a kernel's tasks.
struct Mapping {
  Expr tasks;
  /// Builds the body of the task with this index.
  std::function<void(Expr task)> build;
};

/// A load or a store whose lanes are not neighbours.
struct ScatteredAccess {
  /// It is 0 where data says where they are.
  Expr offset;
  int lanes = 1;
  int elementBytes = 1;
};

std::vector<ScatteredAccess> scatteredAccessesOf(kernel::Builder& b, const Mapping& mapping,
                                                 int threads = 1);
inline int countScatteredAccesses(kernel::Builder& b, const Mapping& mapping, int threads = 1) {
  return static_cast<int>(scatteredAccessesOf(b, mapping, threads).size());
}

/// Launches the mappings' tasks one after another, as one kernel.
void launchAll(kernel::Builder& b, const std::vector<Mapping>& mappings, int threads);

}  // namespace salicon
