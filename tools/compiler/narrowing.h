#pragma once

#include "tools/compiler/options.h"

// `--quantize` and `--calibrate`, on an imported graph.
namespace salicon {

struct Narrowing {
  std::vector<QuantizedLayer> layers;
  /// Lines of a summary.
  std::string summary;
};

/// Throws Error if the options do not go together. Unless `report` is null, it measures the result
/// on any samples, and says there what was done.
Graph narrow(Graph graph, const CompileOptions& options, const EntryOptions& entry,
             Narrowing* report);

/// Lines on the few layers that add the most error.
std::string describeCostliest(std::vector<QuantizedLayer> layers);

/// Whether a matmul of the graph, or of a body, may round its left operand to int8.
bool roundsToInt8(const Graph& graph);

}  // namespace salicon
