#pragma once

#include "frontend/node/onnx_node.h"

// Resize's scales, where a model computes them from dimensions or from data.
namespace salicon::frontend {

/// One element of a tensor as a scalar, taken from before the nodes that only move it. So it is
/// foldable if it is a constant that was joined to computed elements.
Value traceElement(Builder& b, Value tensor, int64_t index);

/// A bound on `extent * scale`, if the scale is made of dimensions and constants. Factors cancel:
/// for `h` and `H / h` it is the bound of `H`.
std::optional<int64_t> boundOfScaled(const OnnxNode& node, Builder& b, Expr extent, Value scale);

}  // namespace salicon::frontend
