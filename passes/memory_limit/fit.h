#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/pipeline.h"

namespace salicon {

struct MemoryLimit {
  int64_t bytes = 0;
  /// What the limit bounds.
  std::function<int64_t(const Plan&)> totalOf;
  /// The floating-point operations that the target could do while it starts a kernel.
  double launchCost = 0;
};

struct FittedEntry {
  /// It has those of the variants that there was room for.
  EntryPlan entry;
  /// What was given up for memory, a line each.
  std::vector<std::string> trades;
};

/// The fastest form found that is within the limit when it is planned alone. If there is none, it
/// is the smallest found, and a limit of its size is sure to be met.
FittedEntry fitEntry(const Entry& entry, const PipelineOptions& options, const MemoryLimit& limit);

/// Whether `fitEntry` is sure to meet the limit. It spends no time on making the plan fast.
bool canFit(const Graph& graph, const PipelineOptions& options, const MemoryLimit& limit);

}  // namespace salicon
