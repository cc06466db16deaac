#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace salicon {

struct ImportOptions {
  /// `--dim`: bounds for symbolic dimensions, by name. Equal bounds fix a dimension.
  std::map<std::string, Interval> dimensions;
  /// `--shape`: bounds for each extent of an input.
  std::map<std::string, std::vector<Interval>> shapes;
  /// `--const`: inputs that are frozen to a value, and leave the model's interface.
  std::map<std::string, Tensor> constants;
};

/// Reads an ONNX model: binary, or ONNX's text form. Throws Error if it is not one, if a dimension
/// has no bound, or if it uses operators that are not supported, which the message lists.
Graph importModel(const std::filesystem::path& path, const ImportOptions& options = {});

/// Imports a model written in ONNX's text form.
Graph importText(const std::string& text, const ImportOptions& options = {});

/// Reads a serialised TensorProto, as found in ONNX's test folders.
Tensor readTensorProto(const std::filesystem::path& path);

}  // namespace salicon
