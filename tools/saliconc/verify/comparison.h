#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "tools/saliconc/session/session.h"

// How a compiled model's results are judged against the evaluator's.
namespace salicon {

struct Tolerance {
  /// Of the L2 norm.
  double relative = 1e-4;
  /// What each element may differ by besides.
  double absolute = 0;
};

/// The norm of the difference over that of the reference, which is widened by the absolute
/// tolerance. Infinite if the shapes, a NaN, an infinity or an integer differ.
double relativeError(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

/// The session's inputs as the evaluator takes them for a graph of the same model.
std::vector<Tensor> evaluatorInputs(const Graph& graph, const Session& session, uint64_t seed);

}  // namespace salicon
