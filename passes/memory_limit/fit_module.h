#pragma once

#include <variant>

#include "passes/memory_limit/fit.h"

namespace salicon {

struct FittedPlan {
  Plan plan;
  /// For each entry, what was given up for memory, a line each.
  std::vector<std::vector<std::string>> trades;
};

/// An entry that cannot be made small enough.
struct Overrun {
  /// Its position in the module.
  size_t entry = 0;
  /// Of that entry alone, at its smallest.
  Plan plan;
  /// What the library holds for its other entries alone.
  int64_t besides = 0;
};

/// The same limit for one entry, of which others take `besides`.
MemoryLimit limitBeside(const MemoryLimit& limit, int64_t besides);

/// `buildPlan`, within a limit.
std::variant<FittedPlan, Overrun> fitModule(const Module& module, PipelineOptions options,
                                            const MemoryLimit& limit);

}  // namespace salicon
