#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/toolchain/files.h"
#include "backend/toolchain/toolchain.h"
#include "ir/graph/plugin.h"

// Reads and compiles the users' sources of custom operators (see runtime/plugin.h).
namespace salicon {

/// Only the preprocessor sees the file, so none of its code runs here. `nvcc` is empty for the CPU.
Plugin readPlugin(const std::filesystem::path& path, const Toolchain& toolchain);

/// The line that includes the file.
std::string includeOf(const PluginFile& file);

/// Writes <salicon/plugin.h> into the workspace, and returns the options by which it is found.
std::vector<std::string> preparePluginHeaders(const Workspace& workspace);

/// An object in which only `kernels` are global, so that a plugin can be in several plans.
std::string compilePluginForCpu(const std::string& source, std::span<const std::string> kernels,
                                const CpuTarget& target, const Toolchain& toolchain);

}  // namespace salicon
