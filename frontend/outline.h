#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "frontend/onnx/outlined_shape.h"

namespace salicon {

struct OutlinedTensor {
  std::string name;
  std::string type;
  std::optional<OutlinedShape> shape;
  /// As ONNX spells it: "tensor(float)".
  std::string onnxType;
};

/// What an ONNX file declares, whether or not it can be imported.
struct ModelOutline {
  std::string producer;
  int opset = 0;
  /// Without those that an initializer gives a value.
  std::vector<OutlinedTensor> inputs;
  std::vector<OutlinedTensor> outputs;
  /// Those of the model's own graph, and ONNX's number for the type of each.
  std::map<std::string, int> initializers;
  /// The number of nodes of each type, those in subgraphs included.
  std::map<std::string, int> operators;
  int64_t weightsBytes = 0;
  /// The files of its external data, as it names them.
  std::set<std::string> dataFiles;
  std::map<std::string, std::string> metadata;
  /// Every name that `--dim` may have.
  std::set<std::string> boundable;
  /// The sizes of the inputs' named dimensions that can have no other.
  std::map<std::string, int64_t> provenDimensions;
};

/// Throws Error if the file is not a model.
ModelOutline outlineModel(const std::filesystem::path& path);

/// Where an import would read one of the model's `dataFiles`, unless it would refuse to.
std::optional<std::filesystem::path> findDataFile(const std::filesystem::path& model,
                                                  const std::string& name);

}  // namespace salicon
