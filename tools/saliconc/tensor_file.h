#pragma once

#include <filesystem>
#include <optional>

#include "ir/tensor.h"

namespace salicon {

/// Reads NumPy's .npy format, or a serialised TensorProto if the name ends in .pb.
/// A .npy file cannot name a coded type, so one of bytes is taken to hold the type that is
/// `wanted`.
Tensor readTensorFile(const std::filesystem::path& path,
                      std::optional<DType> wanted = std::nullopt);

/// BF16 has no code of its own there, so it is written as two opaque bytes, as ml_dtypes does.
void writeNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace salicon
