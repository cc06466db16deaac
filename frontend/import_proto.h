#pragma once

#include <onnx/onnx_pb.h>

#include "frontend/import.h"

namespace salicon::frontend {

/// `importModel` for a model that has been read from `path`. It empties the model's tensors.
Graph importProto(onnx::ModelProto& model, const std::filesystem::path& path,
                  const ImportOptions& options, VaryingShapes* varyingShapes);

}  // namespace salicon::frontend
