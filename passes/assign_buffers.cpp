#include <algorithm>
#include <ranges>

#include "passes/passes.h"

namespace salicon {
namespace {

bool isLayerWithWeights(Value anchor) {
  return anchor && anchor->as<Contract>() && anchor->operands[1]->foldable;
}

/// An F32 value is kept narrow if a contraction would round it anyway, or if it comes straight from
/// a layer whose weights are narrow. Statistics, and products of two activations, stay wide.
ValueMap<DType> chooseStorageTypes(const Graph& graph, const std::vector<Group>& groups) {
  ValueMap<DType> types(graph, DType::F32);
  for (Value node : graph.nodes()) types[node] = node->dtype();
  const auto narrow = [&](Value value, DType to) {
    if (value->dtype() == DType::F32 && isNarrowFloat(to)) types[value] = to;
  };
  for (Value node : graph.nodes() | std::views::reverse) {
    if (const auto* contract = node->as<Contract>()) narrow(node->operands[0], contract->factor);
    if (node->as<View>()) narrow(node->operands[0], types[node]);
  }
  for (const Group& group : groups) {
    if (!isLayerWithWeights(group.anchor)) continue;
    for (Value result : group.results) narrow(result, group.anchor->as<Contract>()->factor);
  }
  return types;
}

}  // namespace

void assignBuffers(Plan& plan, std::vector<Group> groups, const ValueMap<Axes>& layouts) {
  const Graph& graph = plan.graph;
  const ValueMap<DType> storageTypes = chooseStorageTypes(graph, groups);
  ValueMap<BufferId> bufferOf(graph, -1);
  const auto add = [&](Buffer buffer) {
    buffer.bytes = maxBytes(buffer.type);
    plan.buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(plan.buffers.size()) - 1;
  };

  for (int64_t index = 0; Value input : graph.inputs()) {
    bufferOf[input] =
        add({input->as<Input>()->name, Region::Input, input->type, layouts[input], index++});
  }
  for (int64_t index = 0; const auto& [name, value] : graph.outputs()) {
    bufferOf[value] = add({name, Region::Output, value->type, layouts[value], index++});
  }
  std::ranges::copy_if(graph.nodes(), std::back_inserter(plan.checks), &Node::as<Check>);
  if (!plan.checks.empty()) {
    plan.statusWord = add({.name = "status",
                           .type = {DType::I32, {}},
                           .lastStep = static_cast<int>(groups.size()) - 1});
  }

  for (Group& group : groups) {
    const int now = static_cast<int>(plan.steps.size());
    std::vector<BufferId> arguments;
    const auto use = [&](Value value) {
      if (bufferOf[value] < 0) {
        Buffer buffer{value->origin.name, Region::Arena, value->type, layouts[value]};
        buffer.firstStep = now;
        if (const auto* constant = value->as<Constant>()) {
          buffer.region = Region::Weights;
          buffer.contents = constant->tensor;
        } else {
          buffer.type.dtype = storageTypes[value];
        }
        bufferOf[value] = add(std::move(buffer));
      }
      plan.buffers[bufferOf[value]].lastStep = now;
      arguments.push_back(bufferOf[value]);
    };
    std::ranges::for_each(group.sources, use);
    std::ranges::for_each(group.results, use);
    if (std::ranges::any_of(group.nodes, &Node::as<Check>)) arguments.push_back(*plan.statusWord);
    plan.steps.push_back({std::move(group), std::move(arguments)});
  }
}

}  // namespace salicon
