#include "passes/memory_limit/follow_axis.h"

#include <algorithm>

#include "ir/graph/builder.h"
#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

/// The cut of a node that takes the slices of its operands as they come.
std::optional<Cut> continuation(const Cuts& cuts, Value node) {
  const auto agrees = [&](const OperandAxes& axes) {
    for (size_t i = 0; Value operand : node->operands) {
      const std::optional<int> axis = axes[i++];
      if (cuts[operand] && cuts[operand]->axis != axis) return false;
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

/// Whether each position of `extent` has a run of its own in the node, and in the same order.
bool keepsPositions(Value node, const Cut& cut, Expr extent) {
  if (node->hasBodies()) return extentOfCut(node, cut) == extent;
  const Expr length = node->shape()[*cut.axis];
  const bool pads = node->asView<Pad>() && length != node->operands[0]->shape()[*cut.axis];
  return !shifts(node, *cut.axis) && !pads && exactQuotient(length, extent);
}

/// The cuts of a body. A carried value that becomes cut in an iteration adds its axis to
/// `operands`.
std::optional<Cuts> followIterations(const Graph& body, OperandAxes& operands) {
  Cuts cuts(body);
  for (size_t i = 0; Value input : body.inputs()) {
    if (const std::optional<int> axis = operands[i++]) cuts[input] = Cut{.axis = axis};
  }
  if (!followCuts(cuts, body, {0, body.nodes().back()->id})) return std::nullopt;
  bool grew = false;
  for (const auto& [name, value, replaces] : body.outputs()) {
    if (!replaces || !cuts[value] || operands[*replaces] == cuts[value]->axis) continue;
    if (operands[*replaces]) return std::nullopt;
    operands[*replaces] = cuts[value]->axis;
    grew = true;
  }
  return grew ? followIterations(body, operands) : cuts;
}

/// The axis along which an output of the body is cut.
std::optional<int> axisOf(const Output& output, const Cut& loop) {
  if (output.replaces) return loop.operands[*output.replaces];
  const std::optional<Cut>& cut = (*loop.body)[output.value];
  return cut ? cut->axis : std::nullopt;
}

/// Cuts a Loop and its Results, or none of them.
void cutLoop(Cuts& cuts, const Graph& graph, Value node) {
  const Graph& body = *node->as<Loop>()->body;
  Cut cut{.axis = 0};
  for (Value operand : node->operands) {
    cut.operands.push_back(cuts[operand] ? cuts[operand]->axis : std::nullopt);
  }
  std::optional<Cuts> inner = followIterations(body, cut.operands);
  if (!inner) return;
  cut.body = std::make_shared<Cuts>(std::move(*inner));
  const Expr extent = extentOfCut(node, cut);
  for (Value each : body.nodes()) {
    const std::optional<Cut>& own = (*cut.body)[each];
    if (!own) continue;
    if (!keepsPositions(each, *own, extent)) return;
    if (each->as<Input>() && each->shape()[*own->axis] != extent) return;
  }

  std::vector<std::pair<Value, int>> results;
  for (Value each : std::span(graph.nodes()).subspan(node->id)) {
    if (!each->as<Result>() || each->operands[0] != node) continue;
    const Output& output = body.outputs()[each->as<Result>()->index];
    const std::optional<int> axis = axisOf(output, cut);
    if (!axis || output.value->shape()[*axis] != extent) return;
    results.emplace_back(each, *axis + (output.replaces ? 0 : 1));
  }
  for (const auto& [result, axis] : results) cuts[result] = Cut{{0}, axis};
  cuts[node] = std::move(cut);
}

}  // namespace

bool followCuts(Cuts& cuts, const Graph& graph, NodeRange range) {
  // What is complete only when all slices are done.
  ValueMap<bool> isLate(graph);
  bool isAnyLate = false;
  for (int id = range.first; id <= range.last; ++id) {
    const Value node = graph.nodes()[id];
    isLate[node] =
        std::ranges::any_of(node->operands, [&](Value in) -> bool { return isLate[in]; });
    const auto isCut = [&](Value operand) { return cuts[operand].has_value(); };
    if (isLate[node] || cuts[node] || std::ranges::none_of(node->operands, isCut)) continue;
    if (node->as<Loop>()) {
      cutLoop(cuts, graph, node);
    } else {
      cuts[node] = continuation(cuts, node);
    }
    isLate[node] = !cuts[node] || !cuts[node]->axis;
    isAnyLate |= isLate[node];
  }
  return !isAnyLate;
}

Expr extentOfCut(Value loop, const Cut& cut) {
  const auto first = std::ranges::find_if(cut.operands, &std::optional<int>::has_value);
  return loop->operands[first - cut.operands.begin()]->shape()[**first];
}

Loop sliceLoop(Value loop, const Cut& cut, const Piece& piece) {
  const Graph& body = *loop->as<Loop>()->body;
  const Cuts& cuts = *cut.body;
  const Expr extent = extentOfCut(loop, cut);
  auto sliced = std::make_shared<Graph>();
  Builder b(*sliced);
  ValueMap<Value> twins(body);
  const auto take = [&](Value value, std::optional<int> axis) {
    if (!axis || cuts[value]) return twins[value];
    const Expr run = exactQuotient(value->shape()[*axis], extent).value();
    return b.slice(twins[value], *axis, piece.start * run, piece.count * run);
  };
  for (Value node : body.nodes()) {
    const std::optional<Cut>& own = cuts[node];
    b.setAttributes(node->attributes);
    std::vector<Value> operands = node->operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = take(operands[i], own ? own->operands[i] : std::nullopt);
    }
    Op op = node->op;
    TensorType type = node->type;
    if (own && node->as<Loop>()) {
      op = sliceLoop(node, *own, piece);
    } else if (own) {
      Expr& length = type.shape[*own->axis];
      length = piece.count * exactQuotient(length, extent).value();
      if (node->asView<Reshape>()) op = View{Reshape{type.shape}};
      if (node->asView<Broadcast>()) op = View{Broadcast{type.shape}};
    }
    twins[node] = own && node->as<Composite>()
                      ? b.composite(node->as<Composite>()->kind, std::move(operands))
                      : sliced->append(std::move(op), std::move(operands), type, node->attributes);
  }
  for (const Output& output : body.outputs()) {
    sliced->addOutput(output.name, take(output.value, axisOf(output, cut)), output.replaces);
  }
  copyShapeGuards(body, *sliced);
  Loop result = *loop->as<Loop>();
  result.body = sliced;
  return result;
}

}  // namespace salicon
