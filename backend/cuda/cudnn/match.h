#pragma once

#include <optional>

#include "ir/plan/plan.h"

namespace salicon::cuda {

/// A launch in cuDNN's terms: result = relu(convolution(image, filters) + addend + bias).
///
/// It recognises a two-dimensional convolution of fixed shape with constant filters, on floats of
/// one type. It reads the index maps, so it does not matter how the views were merged, nor how the
/// kernel's weights were packed.
///
/// The tensors have those roles, and the axes batch or filter, channel, height and width. The
/// attributes are `tf32`, `relu`, `strides`, `dilations`, `pad_before` and `pad_after`.
std::optional<ExternalCall> matchConvolution(const Plan& plan, const Launch& launch);

}  // namespace salicon::cuda
