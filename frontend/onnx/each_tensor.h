#pragma once

#include <onnx/onnx_pb.h>

#include <functional>

namespace salicon::frontend {

/// Visits the initializers and the tensor attributes, in subgraphs and functions too.
void forEachTensor(onnx::ModelProto& model, const std::function<void(onnx::TensorProto&)>& visit);

}  // namespace salicon::frontend
