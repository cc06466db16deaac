#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

// A parameter is a weight that the model names: a Constant with `parameter` set.
namespace salicon {

/// How a foldable value is computed from parameters, through the recipes of the constants that it
/// reads. The graph has an input for each parameter, by its name, and one output.
std::shared_ptr<const Graph> recipeOf(Value value);

/// The parameters that a foldable value is computed from, each once.
std::vector<std::string> parametersOf(Value value);

}  // namespace salicon
