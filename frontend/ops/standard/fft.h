#pragma once

#include "ir/graph/builder.h"

namespace salicon::frontend {

/// The first `wanted` terms of the unscaled Fourier transform of [outer, count, inner, parts] along
/// axis 1, in O(n log n) for any length. Zeros fill that axis up to `length`. Real numbers may have
/// only one part, and the result has two.
Value fourierTransform(Builder& b, Value x, Expr length, Expr wanted, bool inverse);

}  // namespace salicon::frontend
