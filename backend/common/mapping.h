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

/// How many of a mapping's loads and stores would reach memory one lane at a time.
int countScatteredAccesses(kernel::Builder& b, const Mapping& mapping, int threads = 1);

/// Launches the mappings' tasks one after another, as one kernel.
void launchAll(kernel::Builder& b, const std::vector<Mapping>& mappings, int threads);

}  // namespace salicon
