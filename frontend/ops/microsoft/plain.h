#pragma once

#include "frontend/node/operator.h"

// Many of onnxruntime's operators are one of ONNX's, with other work before or after it.
namespace salicon::frontend {

/// Imports ONNX's operator `plain` with the node's attributes. An operand may be null.
Value applyPlain(const OnnxNode& node, Builder& b, std::string_view plain,
                 const std::vector<Value>& operands);

/// From [N, spatial..., C] to [N, C, spatial...], and back.
Value toChannelsFirst(Builder& b, Value image);
Value toChannelsLast(Builder& b, Value image);

}  // namespace salicon::frontend
