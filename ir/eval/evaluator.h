#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

enum class Arithmetic : uint8_t {
  /// Each value has its own type, as when folding constants.
  Typed,
  /// Every floating-point value is F64, the outputs too: the reference for compiled results.
  Float64,
};

/// A value that has just been computed. One in a Loop is computed once an iteration.
struct Computed {
  Value value = nullptr;
  std::function<Tensor()> elements;
  /// An expression's value now, unless one of its symbols has none yet.
  std::function<std::optional<int64_t>(Expr)> valueOf;
};

using Watcher = std::function<void(const Computed&)>;

/// Runs a graph on the host. The inputs' extents bind the dimensions. State is an input and an
/// output like any other.
/// Throws Error if they do not fit the graph, or if a Check or a shape guard fails.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             Arithmetic arithmetic = Arithmetic::Typed, const Watcher& watch = {});

/// Computes a foldable value, visiting only the nodes that it depends on. The caller may do
/// anything with the result, so the parameters behind it can no longer be replaced.
Tensor fold(Value value);
/// The same for a caller that leaves its own guard, or whose result keeps a recipe.
Tensor foldUnpinned(Value value);
/// One constant, with its recipe, that can stand for a foldable value.
Constant foldedConstant(Value value);

/// Builder::cast, on the host.
Tensor convert(const Tensor& tensor, DType dtype);

}  // namespace salicon
