#pragma once

#include "backend/common/lowering.h"

// While a GPU runs a loop by itself, the host cannot pass the index to each kernel. It then passes
// -1, and the kernel loads the index from the loop's counter.
namespace salicon {

/// Adds a parameter for each of the launch's counters. It comes before a template lowers it.
std::vector<kernel::ArrayId> declareCounters(kernel::Builder& b, const Launch& launch);

/// Has the finished kernel take each index from its counter if the host does not give it.
void readCounters(kernel::Kernel& kernel, const Launch& launch,
                  const std::vector<kernel::ArrayId>& arrays);

}  // namespace salicon
