#pragma once

#include <filesystem>
#include <vector>

#include "tools/compiler/options.h"

namespace salicon {

/// Reads `--plugin` for the options' target, and gives the operators to each of their entries. A
/// .c file serves both targets. A .cu file serves CUDA, where it comes before any .c file.
void addPlugins(std::vector<std::filesystem::path> files, CompileOptions& options);

}  // namespace salicon
