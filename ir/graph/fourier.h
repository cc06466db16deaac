#pragma once

#include "ir/graph/builder.h"

// Complex tensors, whose last axis holds a real part and an imaginary one.
namespace salicon {

/// exp(-2 pi i n / `denominator`), or its conjugate, for each I64 `n` from 0 up to `denominator`.
Value rootsOfUnity(Builder& b, Value numerators, Expr denominator, bool conjugates, DType dtype);

Value conjugate(Builder& b, Value x);
/// The operands are broadcast together.
Value complexProduct(Builder& b, Value lhs, Value rhs);

/// The first `wanted` terms of the Fourier transform of [outer, count, inner, parts] along axis 1,
/// as one matmul. Zeros fill that axis up to `length`. Real numbers may have only one part.
Value transformByMatmul(Builder& b, Value x, Expr length, Expr wanted, bool inverse);

}  // namespace salicon
