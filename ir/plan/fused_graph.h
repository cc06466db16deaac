#pragma once

#include <map>
#include <memory>
#include <vector>

#include "ir/plan/group.h"

namespace salicon {

/// A piece of a Concat that is computed straight into it, from `start` on.
struct InPlaceConcat {
  Value concat = nullptr;
  Expr start;
};

/// Which of a graph's stored values have no buffer of their own.
struct Sharing {
  explicit Sharing(const Graph& graph) : inPlaceAliases(graph), inPlaceConcats(graph) {}

  /// The value that takes over a value's buffer, by overwriting it.
  ValueMap<Value> inPlaceAliases;
  ValueMap<InPlaceConcat> inPlaceConcats;
};

/// One graph or body cut into kernels, and how the values between them are stored.
struct Partition {
  /// With no groups yet, and every value row-major, in its own type and a buffer of its own.
  explicit Partition(const Graph& whole);

  const Graph& graph;
  /// In an order of execution.
  std::vector<Group> groups;
  /// The order of each value's axes in memory, outermost first.
  ValueMap<Axes> layouts;
  ValueMap<DType> storageTypes;
  Sharing sharing;
};

/// A graph that no pass will rewrite again, with a partition for it and for each body within it.
class FusedGraph {
 public:
  explicit FusedGraph(Graph graph);

  const Graph& graph() const { return *graph_; }
  const Partition& partitionOf(const Graph& part) const { return partitions_.at(&part); }
  /// In no particular order.
  auto& partitions() { return partitions_; }
  const auto& partitions() const { return partitions_; }

 private:
  void addPartitions(const Graph& part);

  std::unique_ptr<const Graph> graph_;
  std::map<const Graph*, Partition> partitions_;
};

/// Throws std::logic_error unless each group is closed over its sources, reads only what is stored
/// by then, and each output is stored in the end.
void verify(const FusedGraph& fused);

}  // namespace salicon
