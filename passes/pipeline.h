#pragma once

#include <functional>
#include <string_view>
#include <variant>

#include "ir/graph/rewrite.h"
#include "ir/plan/target.h"
#include "ir/support/error.h"
#include "passes/canonical/passes.h"

namespace salicon {

struct PipelineOptions {
  Precision precision = Precision::Model;
  TargetHooks hooks;
  /// If set, sees the program after each pass, to print or verify it.
  std::function<void(std::string_view pass, AnyForm program)> observe;
  /// Whether matmuls are hoisted out of loops, which keeps their results for all iterations.
  bool hoists = true;
  Folding folding;
  /// How much external calls may add to a plan's memory.
  int64_t spareBytes = INT64_MAX;
};

enum class Phase : uint8_t {
  /// On the model as it was written, with its composites.
  Prepare,
  /// Ends with the choice of each kernel that needs something of its operands. It runs again for
  /// each variant.
  Select,
  /// Gives those kernels what they need. `--memory-limit` runs this phase and the next two for
  /// every trade that it tries, so they must be quick.
  Lower,
  /// On the Partition of each graph and body.
  Fuse,
  /// On the Plan, which has all the entries.
  Bufferize,
  /// On the one plan that becomes the library.
  Finish,
};

using PartitionPass = std::function<void(Partition&)>;
using PlanPass = std::function<void(Plan&)>;

struct PipelinePass {
  std::string_view name;
  Phase phase;
  std::variant<Pass, PartitionPass, PlanPass> run;
};

/// Every pass that these options call for, in order. They refer to the options, which must outlive
/// them.
std::vector<PipelinePass> pipeline(const PipelineOptions& options);

/// Runs all of the pipeline.
Plan buildPlan(Module module, const PipelineOptions& options);

// The same in parts, for a search that runs some of them many times.

/// Prepare and Select. Nothing is packed or folded yet.
Graph optimize(Graph graph, const PipelineOptions& options);
/// Lower and Fuse, for an entry with no name and no variants.
EntryPlan lowerEntry(Graph optimized, const PipelineOptions& options);
/// Select, Lower and Fuse. It starts from the choices of `general`, so that it reads the same
/// packed weights.
VariantPlan lowerVariant(const Graph& general, const Variant& values,
                         const PipelineOptions& options);
Plan bufferize(std::vector<EntryPlan> entries, const PipelineOptions& options);
void finish(Plan& plan, const PipelineOptions& options);

/// Does something for one of a module's entries. If there are others, an Error says which it was.
template <typename Action>
auto forEntry(std::string_view name, size_t entryCount, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    if (entryCount > 1) {
      error.diagnostic.message += fmt::format("\n  that is for entry '{}', taken by itself", name);
    }
    throw;
  }
}

/// The plan of one optimised graph, as far as is needed to measure it.
inline Plan planTrial(Graph optimized, const PipelineOptions& options) {
  return bufferize({lowerEntry(std::move(optimized), options)}, options);
}

}  // namespace salicon
