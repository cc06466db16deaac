#pragma once

#include <filesystem>
#include <string>

#include "tools/driver/compiler.h"
#include "tools/driver/summary.h"

// What `saliconc inspect` prints.
namespace salicon {

/// A model's inputs and outputs, the dimensions to bound, its operators, and its arithmetic. What
/// would refuse a compile is part of the text. Throws Error only if the file is no model.
std::string describeModel(const std::filesystem::path& path, const ImportOptions& options);

/// The line that gives the arithmetic of an imported graph.
std::string describeWork(const Graph& graph);

/// The text that a library carries about itself. It names no file, so the bytes stay the same.
std::string describeLibrary(const Library& library, const Tailorings& tailorings,
                            const CompileOptions& options);

}  // namespace salicon
