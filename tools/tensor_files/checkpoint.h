#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/types/tensor.h"

namespace salicon {

/// Whether it starts as a safetensors file does.
bool isCheckpoint(const std::filesystem::path& path);

/// Throws Error if it cannot be read.
std::map<std::string, Tensor> readCheckpoint(const std::string& path);

}  // namespace salicon
