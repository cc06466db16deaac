#pragma once

#include "frontend/ops/standard/quantization.h"

namespace salicon::frontend {

/// The product of two quantised tensors as real numbers, plus a bias that may be null.
inline Value realMatmul(Builder& b, const Quantized& lhs, const Quantized& rhs, Value bias) {
  const Value sums = integerMatmul(b, lhs.values, lhs.zero, rhs.values, rhs.zero);
  const Value scale = b.mul(perRow(b, lhs.scale), perColumn(b, rhs.scale));
  const Value product = b.cast(dequantize(b, sums, scale, nullptr), scale->dtype());
  return bias ? b.add(product, bias) : product;
}

}  // namespace salicon::frontend
