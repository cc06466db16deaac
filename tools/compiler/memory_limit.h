#pragma once

#include <functional>

#include "passes/memory_limit/fit.h"
#include "tools/compiler/options.h"

namespace salicon {

/// An imported model, and what the flags ask of the passes.
struct Imported {
  Graph graph;
  PipelineOptions pipeline;
  VaryingShapes varyingShapes;
};

using ImportEntry = std::function<Imported(const CompileOptions&, const EntryOptions&)>;

/// Plans the model within `options.memoryLimit`, of which other entries take `besides`. If that
/// cannot be done, throws Error with the least that would do, what is alive at the peak, and other
/// flags that fit. It checks those by importing the model again through `import`.
FittedPlan planWithinLimit(const Imported& model, const CompileOptions& options,
                           const EntryOptions& entry, const Target& target, int64_t besides,
                           const ImportEntry& import);

}  // namespace salicon
