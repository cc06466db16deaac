#pragma once

#include <filesystem>
#include <string>

namespace salicon {

/// A model's declared inputs and outputs, and its metadata, for programs that cannot read ONNX.
std::string outlineAsJson(const std::filesystem::path& model);

}  // namespace salicon
