#pragma once

#include <onnx/onnx_pb.h>

#include <functional>

#include "frontend/boundary/import_options.h"
#include "ir/graph/graph.h"

namespace salicon::frontend {

/// Exporters give one name to lengths that differ. Where `--shape` bounds a name in several inputs,
/// this renames it in each later one, unless the ranges agree and the model needs the extents to.
/// It learns that by calling `import` on a copy of the model in which they all differ.
void partDimensions(onnx::ModelProto& model, const ImportOptions& options,
                    const std::function<Graph(onnx::ModelProto&)>& import);

}  // namespace salicon::frontend
