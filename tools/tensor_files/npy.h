#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/types/tensor.h"

namespace salicon {

bool isNpy(std::string_view bytes);

/// Reads NumPy's format, of any version, byte order and order of axes. It names few coded types, so
/// a file of opaque bytes is taken to hold the type that is `wanted`. Throws Error, which says
/// "it".
Tensor parseNpy(std::string_view bytes, std::optional<DType> wanted);

/// BF16 has no code of its own there, so it is written as two opaque bytes, as ml_dtypes does.
std::string toNpy(const Tensor& tensor);

}  // namespace salicon
