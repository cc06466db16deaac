#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ir/types/tensor.h"

namespace salicon {

/// Reads a .npy file, a .npz file or a serialised TensorProto, whatever the file's name. Of a .npz
/// file it reads the array called `name`, or the only one. See `parseNpy` for `wanted`.
Tensor readTensorFile(const std::filesystem::path& path, const std::string& name = {},
                      std::optional<DType> wanted = std::nullopt);

/// The names of the arrays in a .npz file. Nothing if the file is of another kind, or missing.
std::optional<std::vector<std::string>> arraysIn(const std::filesystem::path& path);

}  // namespace salicon
