#pragma once

#include "passes/pipeline.h"
#include "tools/compiler/options.h"
#include "tools/report/summary.h"

// From the options to a plan: the module that they describe, and the passes that they ask for.
namespace salicon {

/// The entry's model, with its loss or its step and the assumptions on its dimensions.
Entry importEntry(const CompileOptions& options, const EntryOptions& entry);

/// The options and the target must outlive them.
PipelineOptions pipelineFor(const CompileOptions& options, const Target& target);

struct PlannedLibrary {
  Plan plan;
  EntrySummaries entrySummaries;
};

PlannedLibrary planLibrary(const CompileOptions& options, const Target& target);

}  // namespace salicon
