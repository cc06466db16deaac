#include "ir/plan/fused_graph.h"

#include <algorithm>
#include <functional>

#include "ir/support/error.h"

namespace salicon {
namespace {

void verifyPartition(const Partition& partition) {
  const Graph& graph = partition.graph;
  ValueMap<bool> isWritten(graph);
  // A Concat that has no group is whole once its pieces are.
  const std::function<bool(Value)> isStored = [&](Value value) {
    const auto isInPlace = [&](Value piece) {
      return elementCount(piece->shape()) == 0 || isStored(piece);
    };
    return isWritten[value] || value->as<Input>() || value->as<Constant>() ||
           (value->as<Concat>() && std::ranges::all_of(value->operands, isInPlace));
  };
  for (const Group& group : partition.groups) {
    expect(std::ranges::all_of(group.sources, isStored), "a group reads what is not yet stored");
    const auto isAtHand = [&](Value value) {
      return std::ranges::count(group.nodes, value) + std::ranges::count(group.sources, value) > 0;
    };
    for (Value node : group.nodes) {
      expect(std::ranges::all_of(node->operands, isAtHand), "a group lacks an operand");
    }
    for (Value result : group.epilogueResults()) {
      expect(group.nodes.empty() || result->as<Custom>() ||
                 result->shape() == group.results[0]->shape(),
             "a kernel's results differ in shape");
    }
    for (Value result : group.results) {
      expect(!isWritten[result], "two groups store one value");
      isWritten[result] = true;
    }
  }
  for (const Output& output : graph.outputs()) {
    expect(isStored(output.value), "no group stores an output");
  }
}

}  // namespace

Partition::Partition(const Graph& whole)
    : graph(whole), layouts(whole), storageTypes(whole, DType::F32), sharing(whole) {
  for (Value node : whole.nodes()) {
    layouts[node] = allAxes(node->rank());
    storageTypes[node] = node->dtype();
  }
}

FusedGraph::FusedGraph(Graph graph) : graph_(std::make_unique<Graph>(std::move(graph))) {
  addPartitions(*graph_);
}

void FusedGraph::addPartitions(const Graph& part) {
  if (!partitions_.try_emplace(&part, part).second) return;
  for (Value node : part.nodes()) {
    for (const Graph* body : bodiesOf(node->op)) addPartitions(*body);
  }
}

void verify(const FusedGraph& fused) {
  for (const auto& [graph, partition] : fused.partitions()) verifyPartition(partition);
}

}  // namespace salicon
