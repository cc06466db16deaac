#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

#include "frontend/onnx/model_structure.h"

namespace salicon::frontend {

/// Makes each weight an initializer with a name that no other has, wherever the exporter put it: in
/// a Constant node, behind an Identity, or in a subgraph. Doing it again changes nothing.
void nameAllWeights(onnx::ModelProto& model);

/// For a model whose weights are named. It empties the model's tensors.
ModelStructure structureOf(onnx::ModelProto& model, const std::filesystem::path& path,
                           std::map<std::string, Tensor>& values);

}  // namespace salicon::frontend
