#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/boundary/import_options.h"
#include "ir/graph/builder.h"
#include "ir/graph/graph.h"

namespace salicon::frontend {

/// The name of the input that each output replaces, by `--state`. Refuses a pattern that matches
/// no output, an input that is not there, and one that is replaced twice.
std::map<std::string, std::string> matchState(const ImportOptions& options,
                                              const std::vector<std::string>& outputs,
                                              const std::vector<std::string>& inputs);

/// Adds the output that replaces the input of this name. Refuses one that cannot take its place.
void addStateOutput(Builder& b, const std::string& name, Value value, const std::string& input);

/// State starts as zeros at its least extents. Throws Error if that would put rows of zeros at the
/// start of a cache.
void requireEmptyCaches(const Graph& graph);

}  // namespace salicon::frontend
