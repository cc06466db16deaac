#pragma once

#include <functional>

#include "tools/compiler/compiler.h"
#include "tools/specialize/library_cache.h"

namespace salicon {

/// What a session knows when it needs a library.
struct LibraryRequest {
  /// The inputs' shapes. Nothing, when the session is being made.
  std::optional<std::map<std::string, std::vector<Interval>>> run;
  /// The libraries that have refused this run, and what they said.
  std::vector<std::string> refused;
  std::vector<std::string> reasons;
  /// No bound is guessed, and one that is missing is an error.
  bool isStrict = false;
  /// For flags that write other files, such as a report.
  bool alwaysCompiles = false;
};

/// Compiles with these flags besides the user's.
using CompileWith =
    std::function<CompileResult(const std::vector<std::pair<std::string, std::string>>& flags)>;

/// A library of the cache that may serve the request, compiled now if there is none. Empty if that
/// must wait for a run's shapes, or if no other library would take the run.
std::filesystem::path specialize(const LibraryRequest& request, const BoundsPolicy& policy,
                                 LibraryCache& cache, const CompileWith& compileWith);

}  // namespace salicon
