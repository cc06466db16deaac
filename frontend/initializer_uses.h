#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <vector>

#include "frontend/initializers.h"

namespace salicon::frontend {

/// Sets each initializer's role from the nodes that read it. Only a layer's own is a Weight: a
/// kernel, a matrix, an embedding, a bias, or a normalization's scale and shift.
///
/// Most exporters write a program's literals as initializers too, so a scalar is taken for one.
/// `attributes` are known to be a module's tensors, and so may be learnt whatever they look like.
void judgeByUse(std::vector<Initializer>& initializers, const onnx::GraphProto& graph, Mode mode,
                const std::set<std::string>& attributes);

}  // namespace salicon::frontend
