#pragma once

#include <filesystem>
#include "ir/types/tensor.h"

namespace salicon {

/// Reads a serialised TensorProto, as found in ONNX's test folders.
Tensor readTensorProto(const std::filesystem::path& path);

}  // namespace salicon
