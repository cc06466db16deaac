#pragma once

#include <onnx/onnx_pb.h>

namespace salicon::frontend {

/// PyTorch's exporter keeps one of the initializers that happen to be equal, as fresh biases are,
/// and makes the others by Identity nodes. This gives each its own again, so that they train apart.
void untieInitializers(onnx::ModelProto& model);

}  // namespace salicon::frontend
