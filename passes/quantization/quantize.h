#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "passes/quantization/statistics.h"

namespace salicon {

struct QuantizeOptions {
  enum class Type : uint8_t { Int8, Int4, Float8 };
  Type type = Type::Int8;
  /// The neighbours along K that share a scale.
  int64_t groupSize = 32;
  /// For Int4, the share of the weights that get 8 bits.
  double wideShare = 0.05;
  /// Whether a matmul's input may get one fixed range. A language model's has too many outliers.
  bool fixesMatmulRanges = true;
  /// Whether weights that multiply an input of a fixed range should keep their sums within I16.
  bool sumsInI16 = false;
};

struct QuantizedLayer {
  Origin origin;
  /// "int4 in groups of 32"
  std::string format;
  int64_t weights = 0;
  /// An estimate of the relative error that it adds to its own result.
  double error = 0;
};

/// The same graph with one more output for each layer that takes statistics: its input, as
/// `Statistics::add` takes it.
Graph withLayerInputs(const Graph& graph);

/// Quantises the weights of the graph's layers, in its bodies too, and lists those in `layers`.
/// With `statistics`, one for each output that `withLayerInputs` adds, it also fixes activations'
/// ranges.
Graph quantize(const Graph& graph, const QuantizeOptions& options,
               std::span<const Statistics> statistics, std::vector<QuantizedLayer>& layers);

}  // namespace salicon
