#pragma once

#include <filesystem>

#include "ir/tensor.h"

namespace salicon {

/// Reads NumPy's .npy format, or a serialised TensorProto if the name ends in .pb.
Tensor readTensorFile(const std::filesystem::path& path);

/// BF16 has no code of its own there, so it is written as two opaque bytes, as ml_dtypes does.
void writeNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace salicon
