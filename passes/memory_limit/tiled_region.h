#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "passes/loops/separable.h"

namespace salicon {

/// How one node is computed in slices.
struct Cut {
  OperandAxes operands;
  /// The axis of its result. Without one, each slice gives a partial sum of the whole result.
  std::optional<int> axis;
  /// For a Loop, whose own axis means nothing: the cuts of its body's nodes, inputs included.
  std::shared_ptr<const ValueMap<std::optional<Cut>>> body;
};

using Cuts = ValueMap<std::optional<Cut>>;

/// Nodes of one graph that can run together, a slice at a time. None of them needs more of another
/// than a slice and its halo, even through nodes outside.
struct TiledRegion {
  Cuts cuts;
  /// Whether a node depends on the work of the region, or is part of that work.
  ValueMap<bool> follows;
  /// What the rest of the graph reads, in order: these are assembled from their slices.
  std::vector<Value> results;

  /// The extent that is cut to get one of the results.
  Expr extentOf(Value result) const;
  /// The shortest of those. Slices are measured along it.
  Expr extent() const;
};

/// The positions of some consecutive nodes, inclusive.
struct NodeRange {
  int first = 0;
  int last = 0;
};

/// Whether each value costs no memory to compute wherever it is wanted: a view, or work on weights.
ValueMap<bool> findRepeatable(const Graph& graph);

/// Follows one axis of `seed` through the nodes in range that it is computed from and that read it.
std::optional<TiledRegion> findTiledRegion(const Graph& graph, Value seed, int axis,
                                           NodeRange range);

/// All that follows the batch from the graph's inputs, if that ends in matmuls summed over it.
/// So it is for a training step, whose loop then accumulates gradients.
std::optional<TiledRegion> findBatchRegion(const Graph& graph);

/// The regions worth trying where too much is alive while `kernel` is computed: along each axis
/// of each seed, and reaching to ever narrower places in the graph.
std::vector<TiledRegion> regionsNear(const Graph& graph, Value kernel,
                                     const std::vector<Value>& seeds);

/// Replaces the region by a Loop that does `size` positions of its extent an iteration, and is
/// marked with `trade`. The values inside are held a slice at a time, and halos are computed twice.
Graph tileRegion(const Graph& graph, const TiledRegion& region, int64_t size, int trade);

}  // namespace salicon
