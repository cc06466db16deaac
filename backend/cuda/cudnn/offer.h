#pragma once

#include <array>
#include <optional>

#include "ir/plan/plan.h"

namespace salicon {

/// A tensor with cuDNN's four axes: batch or filter, channel, height and width.
struct OfferedTensor {
  BufferId buffer = -1;
  /// In elements, as are the strides.
  int64_t start = 0;
  std::array<int64_t, 4> shape{};
  std::array<int64_t, 4> strides{};
};

/// A launch in cuDNN's terms: result = relu(convolution(image, filters) + addend + bias).
/// The number of groups follows from the channels of the image and of the filters.
struct Offer {
  DType dtype = DType::F32;
  bool allowsTF32 = false;
  bool hasRelu = false;
  OfferedTensor image;
  OfferedTensor filters;
  OfferedTensor result;
  std::optional<OfferedTensor> addend;
  std::optional<OfferedTensor> bias;
  std::array<int64_t, 2> strides{};
  std::array<int64_t, 2> dilations{};
  std::array<int64_t, 2> padBefore{};
  std::array<int64_t, 2> padAfter{};
  BufferId workspace = -1;
};

}  // namespace salicon
