#pragma once

#include <filesystem>
#include <string>

#include "frontend/boundary/import_options.h"
#include "frontend/onnx/model_structure.h"
#include "ir/graph/graph.h"
#include "ir/types/varying_shape.h"

namespace salicon {

/// Reads an ONNX model: binary, or ONNX's text form. Throws Error if it is not one, if a dimension
/// has no bound, or if it uses operators that are not supported, which the message lists.
/// `varyingShapes`, unless it is null, gets the shapes of the outputs whose rank depends on the
/// run.
Graph importModel(const std::filesystem::path& path, const ImportOptions& options = {},
                  VaryingShapes* varyingShapes = nullptr);

/// A hash of a model's tensors and their names, which tells it from one that was trained otherwise.
uint64_t digestOfWeights(const std::filesystem::path& path);

/// Sets `values` to its initializers, by the names that replaceable parameters have.
ModelStructure readStructure(const std::filesystem::path& path,
                             std::map<std::string, Tensor>& values);

/// Imports a model written in ONNX's text form.
Graph importText(const std::string& text, const ImportOptions& options = {});

}  // namespace salicon
