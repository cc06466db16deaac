#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/ort/model_files.h"

namespace salicon::ort {

using Words = std::vector<std::string>;

/// The top of the installed tree that holds this library.
std::filesystem::path installedPrefix();

/// Runs one of that tree's saliconc's commands on the model, and returns its standard output.
/// Throws its message if it fails.
std::string runSaliconc(const std::string& command, const ModelFiles& model, Words flags);

}  // namespace salicon::ort
