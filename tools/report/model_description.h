#pragma once

#include <filesystem>
#include <string>

#include "frontend/import.h"

namespace salicon {

/// What `saliconc inspect` prints of a model: its inputs and outputs, the dimensions to bound, its
/// operators and its arithmetic. What would refuse a compile is part of the text. Throws Error only
/// if the file is no model.
std::string describeModel(const std::filesystem::path& path, const ImportOptions& options);

/// The line that gives the arithmetic of an imported graph.
std::string describeWork(const Graph& graph);

}  // namespace salicon
