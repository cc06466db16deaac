#pragma once

#include "frontend/node/operator.h"

// The arithmetic that ONNX's quantised operators and onnxruntime's share.
namespace salicon::frontend {

/// Keeps a constant in the library as it is, where folding would widen it.
Value keepNarrow(Builder& b, Value value);

/// `(x - zero) * scale`, in the scale's compute type. `zero` may be null.
Value dequantize(Builder& b, Value x, Value scale, Value zero);

/// Rounds a number of steps to the nearest whole one, adds `zero`, which may be null, and
/// saturates. To a coded float it rounds last, and saturates only if asked to.
Value quantize(Builder& b, Value steps, Value zero, DType dtype, bool saturate = true);

struct Quantized {
  Value values;
  Value scale;
  Value zero;
};

/// As U8, over the least range that holds 0 and every element.
Quantized quantizeDynamically(Builder& b, Value x);

/// `(lhs - lhsZero) * (rhs - rhsZero)` as matrices, exactly, in I32. A zero point may be null, and
/// a vector of them has one for each of the result's rows (lhs) or columns (rhs).
Value integerMatmul(Builder& b, Value lhs, Value lhsZero, Value rhs, Value rhsZero);

/// Shapes a parameter of a product's left or right operand so that it broadcasts against it.
Value perRow(Builder& b, Value parameter);
Value perColumn(Builder& b, Value parameter);

}  // namespace salicon::frontend
