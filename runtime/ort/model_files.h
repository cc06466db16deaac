#pragma once

#include <onnxruntime_cxx_api.h>

#include "runtime/ort/files.h"

namespace salicon::ort {

using Values = std::vector<Ort::ConstValueInfo>;

/// A graph of onnxruntime's as an ONNX model, with its weights as external data. The same graph
/// gives the same bytes, since they are a key of the cache.
class ModelFiles {
 public:
  /// All of the graph, with the type of every tensor.
  explicit ModelFiles(Ort::ConstGraph graph);
  /// The graph that a fused node stands for, with that one's inputs and outputs.
  ModelFiles(Ort::ConstGraph graph, Ort::ConstNode fused);

  /// Returns the model's path.
  std::filesystem::path restoreIn(const TemporaryFolder& folder) const;

 private:
  void write(Ort::ConstGraph graph, const Values& inputs, const Values& outputs,
             const Values& declared);

  UnnamedFile model_;
  UnnamedFile weights_;
};

}  // namespace salicon::ort
