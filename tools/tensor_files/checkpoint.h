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

/// Whether one of a checkpoint's tensors is no weight of the model, but a training step's own.
bool isStateOfStep(const std::string& name, const std::map<std::string, Tensor>& checkpoint);

}  // namespace salicon
