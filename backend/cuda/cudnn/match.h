#pragma once

#include <optional>

#include "backend/cuda/cudnn/offer.h"

namespace salicon {

/// An offer whose filters, bias and workspace have no buffers yet, and the contents of the first
/// two.
struct ConvolutionMatch {
  Offer offer;
  Tensor filters;
  Tensor bias;
};

/// Recognises a launch that is a two-dimensional convolution of fixed shape with constant filters,
/// on floats of one type, and whose epilogue cuDNN has. It reads the index maps, so it does not
/// matter how the views were merged, nor how the kernel's weights were packed.
std::optional<ConvolutionMatch> matchConvolution(const Plan& plan, const Launch& launch);

}  // namespace salicon
