#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace salicon {

enum class Arithmetic : uint8_t {
  /// Each value has its own type, as when folding constants.
  Typed,
  /// Every floating-point value is F64, the outputs too: the reference for compiled results.
  Float64,
};

/// Runs a graph on the host. The inputs' extents bind the dimensions. State is an input and an
/// output like any other.
/// Throws Error if they do not fit the graph, or if a Check or a requirement fails.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             Arithmetic arithmetic = Arithmetic::Typed);

/// Computes a foldable value, visiting only the nodes that it depends on.
Tensor fold(Value value);

}  // namespace salicon
