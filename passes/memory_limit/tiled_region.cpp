#include "passes/memory_limit/tiled_region.h"

#include <algorithm>
#include <ranges>

#include "passes/memory_limit/follow_axis.h"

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

/// The longest run of nodes with no BindDim.
NodeRange longestRun(const Graph& graph) {
  NodeRange longest;
  for (int first = 0; Value node : graph.nodes()) {
    if (node->as<BindDim>()) first = node->id + 1;
    if (node->id - first > longest.last - longest.first) longest = {first, node->id};
  }
  return longest;
}

void growBackwards(TiledRegion& region, const Graph& graph, const ValueMap<bool>& isRepeatable,
                   int first) {
  ValueMap<std::optional<int>> wanted(graph);
  ValueMap<bool> isWantedWhole(graph);
  for (Value node : graph.nodes() | std::views::reverse) {
    std::optional<Cut>& cut = region.cuts[node];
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
void findResults(TiledRegion& region, const Graph& graph, const ValueMap<bool>& isRepeatable) {
  const auto works = [&](Value node) { return region.cuts[node] && !isRepeatable[node]; };
  for (Value node : graph.nodes()) {
    region.follows[node] =
        works(node) ||
        std::ranges::any_of(node->operands, [&](Value in) -> bool { return region.follows[in]; });
  }
  const Uses uses(graph);
  ValueMap<bool> isReadOutside(graph);
  for (const Output& output : graph.outputs()) isReadOutside[output.value] = true;
  for (Value node : graph.nodes() | std::views::reverse) {
    if (works(node) || (region.cuts[node] && region.follows[node] && uses.isOutput(node))) {
      if (isReadOutside[node]) region.results.push_back(node);
    } else if (!region.cuts[node] || isReadOutside[node]) {
      for (Value operand : node->operands) isReadOutside[operand] = true;
    }
  }
  std::ranges::reverse(region.results);
}

std::optional<TiledRegion> completed(TiledRegion region, const Graph& graph, int first) {
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  growBackwards(region, graph, isRepeatable, first);
  findResults(region, graph, isRepeatable);
  if (region.results.empty() || region.extent().bounds().max < 2) return std::nullopt;
  return region;
}

struct InputAxis {
  Value input;
  int axis;
  Expr extent() const { return input->shape()[axis]; }
};

Cuts followInputs(const Graph& graph, const std::vector<InputAxis>& axes, NodeRange range) {
  Cuts cuts(graph);
  for (const auto& [input, axis] : axes) cuts[input] = Cut{.axis = axis};
  followCuts(cuts, graph, range);
  for (const InputAxis& each : axes) cuts[each.input].reset();
  return cuts;
}

/// An axis holds the batch if following it too makes the region longer. One that only happens to
/// have the batch's extent would end the region where the two meet.
std::vector<InputAxis> findBatchAxes(const Graph& graph, NodeRange range) {
  // A sequence has its time first, and a bidirectional one its directions after that.
  constexpr int kAxesTried = 3;
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  std::vector<InputAxis> best;
  int64_t longest = 0;
  for (int position = 0; Value input : graph.inputs()) {
    if (graph.replacementOf(position++) || isVariable(input)) continue;
    const std::vector<InputAxis> before = best;
    for (int axis = 0; axis < std::min(input->rank(), kAxesTried); ++axis) {
      std::vector<InputAxis> axes = before;
      axes.push_back({input, axis});
      if (axes.back().extent() != axes.front().extent()) continue;
      const Cuts cuts = followInputs(graph, axes, range);
      const int64_t length = std::ranges::count_if(
          graph.nodes(), [&](Value node) { return cuts[node] && !isRepeatable[node]; });
      if (length <= longest) continue;
      longest = length;
      best = std::move(axes);
    }
  }
  return best;
}

}  // namespace

Expr TiledRegion::extentOf(Value result) const {
  const Cut& cut = *cuts[result];
  return cut.axis ? result->shape()[*cut.axis] : result->operands[0]->shape()[*cut.operands[0]];
}

Expr TiledRegion::extent() const {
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

std::optional<TiledRegion> findTiledRegion(const Graph& graph, Value seed, int axis,
                                           NodeRange range) {
  const std::optional<OperandAxes> axes = separate(seed, axis);
  if (!axes || seed->foldable) return std::nullopt;
  range = betweenBinders(graph, seed, range);
  TiledRegion region{Cuts(graph), ValueMap<bool>(graph)};
  region.cuts[seed] = Cut{*axes, axis};
  followCuts(region.cuts, graph, {seed->id + 1, range.last});
  return completed(std::move(region), graph, range.first);
}

std::optional<TiledRegion> findBatchRegion(const Graph& graph) {
  const NodeRange range = longestRun(graph);
  const std::optional<TiledRegion> region =
      completed({followInputs(graph, findBatchAxes(graph, range), range), ValueMap<bool>(graph)},
                graph, range.first);
  const auto sumsProducts = [&](Value result) {
    return result->as<Contract>() && !region->cuts[result]->axis;
  };
  return region && std::ranges::any_of(region->results, sumsProducts) ? region : std::nullopt;
}

}  // namespace salicon
