#pragma once

#include <filesystem>
#include <string>
#include <vector>

// What saliconc tells other programs, where they would otherwise have to read ONNX themselves.
namespace salicon {

/// A model's declared inputs and outputs, and its metadata, as JSON.
std::string outlineAsJson(const std::filesystem::path& model);

/// The model, and the files of its external data.
std::vector<std::filesystem::path> filesOfModel(const std::filesystem::path& model);

/// A rule in Make's syntax, which Ninja and CMake read too.
std::string dependencyRule(const std::filesystem::path& target,
                           const std::vector<std::filesystem::path>& sources);

}  // namespace salicon
