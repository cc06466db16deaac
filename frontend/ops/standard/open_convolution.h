#pragma once

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// A Conv, without its bias, by filters whose shape is not fixed.
Value convolveByOpenFilters(const OnnxNode& node, Builder& b, Value image, Value filters);

}  // namespace salicon::frontend
