#pragma once

#include <filesystem>
#include <string>
#include <vector>

// What `--depfile` writes.
namespace salicon {

/// The model, and the files of its external data.
std::vector<std::filesystem::path> filesOfModel(const std::filesystem::path& model);

/// A rule in Make's syntax, which Ninja and CMake read too.
std::string dependencyRule(const std::filesystem::path& target,
                           const std::vector<std::filesystem::path>& sources);

}  // namespace salicon
