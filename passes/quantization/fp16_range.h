#pragma once

#include <span>

#include "ir/graph/graph.h"

// Finds, from real inputs, the values that fp16 has no range for.
namespace salicon {

/// The same graph with one more output for each value that `--precision` may round: its largest
/// magnitude, as an F32 scalar. Masks, whose values are hugely negative on purpose, count as 0.
Graph withMagnitudes(const Graph& graph);

/// Keeps in fp32 the values whose magnitude, over all the samples, is near either end of fp16's
/// range, and the layers that read them. It adds their ONNX nodes to `kept`.
Graph keepOutOfRangeInFp32(const Graph& graph, std::span<const double> magnitudes,
                           std::vector<Origin>& kept);

}  // namespace salicon
