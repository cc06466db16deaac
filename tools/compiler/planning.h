#pragma once

#include "passes/pipeline.h"
#include "tools/compiler/adapters.h"
#include "tools/compiler/narrowing.h"
#include "tools/report/summary.h"

// From the options to a plan: the module that they describe, and the passes that they ask for.
namespace salicon {

/// The entry's model, narrowed, with its loss or its step and the assumptions on its dimensions.
Entry importEntry(const CompileOptions& options, const EntryOptions& entry,
                  Narrowing* narrowing = nullptr);

/// The options and the target must outlive them.
PipelineOptions pipelineFor(const CompileOptions& options, const Target& target);

struct PlannedLibrary {
  std::vector<TargetPlan> plans;
  /// For each plan.
  std::vector<EntrySummaries> entrySummaries;
  std::vector<LoraAdapter> adapters;
};

/// Plans for each target, and generates its kernels. Neighbours whose kernels come out the same
/// share one plan.
PlannedLibrary planLibrary(const CompileOptions& options, std::span<const Target> targets);

}  // namespace salicon
