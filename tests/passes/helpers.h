#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "frontend/import.h"
#include "ir/builder.h"

namespace salicon {

/// Different numbers between 0.5 and 1.5.
inline Tensor sampleOf(Value value) {
  Tensor tensor(value->dtype(), toExtents(value->shape()));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto angle = static_cast<double>(7 * i + value->id);
    tensor.set(i, Scalar::of(tensor.dtype(), 1 + std::sin(angle) / 2));
  }
  return tensor;
}

/// Imports a graph in ONNX text. Inputs whose names start with `w` become constants.
inline Graph parse(const std::string& text) {
  const std::string model = "<ir_version: 10, opset_import: [\"\" : 18]> g " + text;
  ImportOptions options;
  for (const Graph graph = importText(model); Value input : graph.inputs()) {
    const std::string& name = input->as<Input>()->name;
    if (name.starts_with('w')) options.constants[name] = sampleOf(input);
  }
  return importText(model, options);
}

}  // namespace salicon
