#pragma once

#include <span>

#include "frontend/importer/walk.h"

namespace salicon::frontend {

/// The nodes of one graph that are still to be imported.
struct PendingNodes {
  /// In order of execution.
  std::span<onnx::NodeProto* const> nodes;
  /// The names that the graph returns.
  const Texts& outputs;
  /// Whether the graph around this one could fork on the condition instead.
  std::function<bool(Expr condition)> isKnownOutside;
};

/// Imports the first pending node, whose importer threw Undecided, as an If with an arm for each
/// answer. The nodes after it go into both arms, until the values that are still needed have the
/// same shapes in both. Returns the number of nodes that it imported.
///
/// An arm that is refused becomes a shape guard that no run takes it. A model's own output may be
/// left with a rank that varies, which the scope then records. For that of a subgraph or a
/// function it throws Undecided again, so that the graph around it forks.
size_t importForked(Walk& walk, ImportContext& context, const PendingNodes& pending, Scope& scope);

}  // namespace salicon::frontend
