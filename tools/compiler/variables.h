#pragma once

#include <string>
#include <vector>

#include "tools/compiler/options.h"

namespace salicon {

/// Decides which initializers each step trains, and makes those, and the running statistics that
/// any entry updates, variables of all the entries. Returns for each entry the lines of a summary
/// that say so. Throws Error if the entries' files disagree on a variable.
std::vector<std::string> chooseVariables(std::vector<EntryOptions>& entries);

/// The line that names the weights which a step was to train, and which its loss does not reach.
std::string describeUnreached(const Graph& step, const StepOptions& options);

}  // namespace salicon
