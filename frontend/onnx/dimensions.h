#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/onnx/outlined_shape.h"

// What a model declares of its tensors' dimensions.
namespace salicon::frontend {

/// Nothing if not even the rank is declared.
std::optional<OutlinedShape> declaredShape(const onnx::ValueInfoProto& info);

/// By tensor, the dimensions that it is declared with and that no input has.
std::map<std::string, std::vector<std::string>> computedDimensions(const onnx::GraphProto& graph);

/// By name, the last extent of each cache that a GroupQueryAttention reads. onnxruntime-genai
/// leaves it open, but declares the tensor that the heads are cut from.
std::map<std::string, int64_t> headSizesOfCaches(const onnx::GraphProto& graph);

/// Every name that `--dim` may have: a dimension's, or a tensor's for a size computed from data.
std::set<std::string> boundableNames(const onnx::ModelProto& model);

}  // namespace salicon::frontend
