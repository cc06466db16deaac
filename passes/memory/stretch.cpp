#include "passes/memory/stretch.h"

#include <algorithm>
#include <ranges>

namespace salicon {
namespace {

/// No node may move across a BindDim, whose symbol it may mention.
NodeRange betweenBinders(const Graph& graph, Value seed, NodeRange range) {
  for (Value node : graph.nodes()) {
    if (!node->as<BindDim>()) continue;
    if (node->id < seed->id) range.first = std::max(range.first, node->id + 1);
    if (node->id > seed->id) range.last = std::min(range.last, node->id - 1);
  }
  return range;
}

/// The cut of a node that takes the slices of its operands as they come.
std::optional<Cut> continuation(const Stretch& stretch, Value node) {
  const auto agrees = [&](const OperandAxes& axes) {
    for (size_t i = 0; Value operand : node->operands) {
      const std::optional<int> axis = axes[i++];
      if (stretch.cuts[operand] && stretch.cuts[operand]->axis != axis) return false;
    }
    return true;
  };
  for (int axis = 0; axis < node->rank(); ++axis) {
    if (node->shape()[axis] == 1) continue;
    if (const auto axes = separate(node, axis); axes && agrees(*axes)) return Cut{*axes, axis};
  }
  for (const OperandAxes& axes : separateTerms(node)) {
    if (agrees(axes)) return Cut{axes};
  }
  return std::nullopt;
}

void growForwards(Stretch& stretch, const Graph& graph, NodeRange range) {
  // What is complete only when all slices are done.
  ValueMap<bool> isLate(graph);
  for (int id = range.first; id <= range.last; ++id) {
    const Value node = graph.nodes()[id];
    isLate[node] =
        std::ranges::any_of(node->operands, [&](Value in) -> bool { return isLate[in]; });
    const auto isCut = [&](Value operand) { return stretch.cuts[operand].has_value(); };
    if (isLate[node] || std::ranges::none_of(node->operands, isCut)) continue;
    stretch.cuts[node] = continuation(stretch, node);
    isLate[node] = !stretch.cuts[node] || !stretch.cuts[node]->axis;
  }
}

void growBackwards(Stretch& stretch, const Graph& graph, const ValueMap<bool>& isRepeatable,
                   int first) {
  ValueMap<std::optional<int>> wanted(graph);
  ValueMap<bool> isWantedWhole(graph);
  for (Value node : graph.nodes() | std::views::reverse) {
    std::optional<Cut>& cut = stretch.cuts[node];
    if (!cut && wanted[node] && !isWantedWhole[node] && !node->foldable &&
        (node->id >= first || isRepeatable[node])) {
      if (const auto axes = separate(node, *wanted[node])) cut = Cut{*axes, wanted[node]};
    }
    if (!cut && !wanted[node] && !isWantedWhole[node]) continue;
    for (size_t i = 0; Value operand : node->operands) {
      const std::optional<int> axis = cut ? cut->operands[i++] : std::nullopt;
      if (!axis || wanted[operand].value_or(*axis) != *axis) isWantedWhole[operand] = true;
      wanted[operand] = axis;
    }
  }
}

/// A view that is read outside is taken there, of the result that it shows. One that is an output
/// has to be stored anyway.
void findResults(Stretch& stretch, const Graph& graph, const ValueMap<bool>& isRepeatable) {
  const auto works = [&](Value node) { return stretch.cuts[node] && !isRepeatable[node]; };
  for (Value node : graph.nodes()) {
    stretch.follows[node] =
        works(node) ||
        std::ranges::any_of(node->operands, [&](Value in) -> bool { return stretch.follows[in]; });
  }
  const Uses uses(graph);
  ValueMap<bool> isReadOutside(graph);
  for (const Output& output : graph.outputs()) isReadOutside[output.value] = true;
  for (Value node : graph.nodes() | std::views::reverse) {
    if (works(node) || (stretch.cuts[node] && stretch.follows[node] && uses.isOutput(node))) {
      if (isReadOutside[node]) stretch.results.push_back(node);
    } else if (!stretch.cuts[node] || isReadOutside[node]) {
      for (Value operand : node->operands) isReadOutside[operand] = true;
    }
  }
  std::ranges::reverse(stretch.results);
}

std::optional<Stretch> completed(Stretch stretch, const Graph& graph, int first) {
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  growBackwards(stretch, graph, isRepeatable, first);
  findResults(stretch, graph, isRepeatable);
  if (stretch.results.empty() || stretch.extent().bounds().max < 2) return std::nullopt;
  return stretch;
}

/// All that can follow the first axes of some inputs.
Stretch followInputs(const Graph& graph, const std::vector<Value>& inputs, NodeRange range) {
  Stretch stretch{ValueMap<std::optional<Cut>>(graph), ValueMap<bool>(graph)};
  for (Value input : inputs) stretch.cuts[input] = Cut{.axis = 0};
  growForwards(stretch, graph, range);
  for (Value input : inputs) stretch.cuts[input].reset();
  return stretch;
}

}  // namespace

Expr Stretch::extentOf(Value result) const {
  const Cut& cut = *cuts[result];
  return cut.axis ? result->shape()[*cut.axis] : result->operands[0]->shape()[*cut.operands[0]];
}

Expr Stretch::extent() const {
  return extentOf(
      std::ranges::min(results, {}, [&](Value result) { return extentOf(result).bounds().max; }));
}

ValueMap<bool> findRepeatable(const Graph& graph) {
  ValueMap<bool> isFromWeights(graph);
  ValueMap<bool> isRepeatable(graph);
  for (Value node : graph.nodes()) {
    isFromWeights[node] =
        !node->as<Input>() && !node->hasBodies() && !node->as<BindDim>() &&
        std::ranges::all_of(node->operands, [&](Value in) -> bool { return isFromWeights[in]; });
    isRepeatable[node] = isFromWeights[node] || node->as<View>() || widens(node);
  }
  return isRepeatable;
}

std::optional<Stretch> findStretch(const Graph& graph, Value seed, int axis, NodeRange range) {
  const std::optional<OperandAxes> axes = separate(seed, axis);
  if (!axes || seed->foldable) return std::nullopt;
  range = betweenBinders(graph, seed, range);
  Stretch stretch{ValueMap<std::optional<Cut>>(graph), ValueMap<bool>(graph)};
  stretch.cuts[seed] = Cut{*axes, axis};
  growForwards(stretch, graph, {seed->id + 1, range.last});
  return completed(std::move(stretch), graph, range.first);
}

// An input holds the batch if following it too makes the stretch longer. A weight whose first
// extent happens to be the batch's would end it where the two meet.
std::optional<Stretch> findBatchStretch(const Graph& graph) {
  const NodeRange range =
      betweenBinders(graph, graph.nodes().back(), {0, graph.nodes().back()->id});
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  std::vector<Value> batched;
  int64_t longest = 0;
  for (int position = 0; Value input : graph.inputs()) {
    if (graph.replacementOf(position++) || input->rank() == 0 ||
        (!batched.empty() && input->shape()[0] != batched[0]->shape()[0])) {
      continue;
    }
    batched.push_back(input);
    const Stretch stretch = followInputs(graph, batched, range);
    const int64_t length = std::ranges::count_if(
        graph.nodes(), [&](Value node) { return stretch.cuts[node] && !isRepeatable[node]; });
    if (length <= longest) batched.pop_back();
    longest = std::max(longest, length);
  }
  std::optional<Stretch> stretch =
      completed(followInputs(graph, batched, range), graph, range.first);
  const auto sumsProducts = [&](Value result) {
    return result->as<Contract>() && !stretch->cuts[result]->axis;
  };
  return stretch && std::ranges::any_of(stretch->results, sumsProducts) ? stretch : std::nullopt;
}

}  // namespace salicon
