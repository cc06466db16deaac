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

struct FittedPlan {
  Plan plan;
  /// What was given up for memory, a line each.
  std::vector<std::string> trades;
  /// Those of the options' variants that there was room for.
  decltype(PipelineOptions::variants) variants;
};

/// The fastest plan found within the limit. If there is none, it is the smallest found, and a limit
/// of that plan's size is sure to be met.
FittedPlan fitPlan(const Graph& graph, const PipelineOptions& options, const MemoryLimit& limit);

/// Whether `fitPlan` is sure to meet the limit. It spends no time on making the plan fast.
bool canFit(const Graph& graph, const PipelineOptions& options, const MemoryLimit& limit);

}  // namespace salicon
