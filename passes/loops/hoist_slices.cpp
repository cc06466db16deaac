// A language model's last token, or an encoder's first, is one row of an open extent. Whatever only
// that row needs is computed for it alone.
#include <algorithm>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "passes/loops/separable.h"

namespace salicon {
namespace {

/// One position of an axis.
struct Row {
  int axis = 0;
  Expr position;
  bool operator==(const Row&) const = default;
};

/// Not one that data chooses, which may be known only after the work is done.
std::optional<Row> rowTakenBy(Value node, const Graph& graph) {
  const auto* slice = node->asView<Slice>();
  if (!slice || slice->count != 1 || graph.binderOf(slice->start)) return std::nullopt;
  const Expr extent = node->operands[0]->shape()[slice->axis];
  if (extent.isConstant() || extent.bounds().min < 1) return std::nullopt;
  return Row{slice->axis, slice->start};
}

/// The axes on which one row of the node needs the same row of its operands.
std::optional<OperandAxes> axesOfRow(Value node, int axis) {
  // A check of the other rows still counts.
  if (node->operands.empty() || node->as<Check>() || node->as<Materialize>() ||
      node->asView<Pad>() || node->asView<Window>() || shifts(node, axis)) {
    return std::nullopt;
  }
  std::optional<OperandAxes> axes = separate(node, axis);
  for (size_t i = 0; axes && i < axes->size(); ++i) {
    const std::optional<int> own = (*axes)[i];
    if (own && node->operands[i]->shape()[*own] != node->shape()[axis]) return std::nullopt;
  }
  return axes;
}

/// For each node whose users all want the same row and no more: that row.
ValueMap<std::optional<Row>> findRows(const Graph& graph) {
  ValueMap<std::optional<Row>> rows(graph);
  ValueMap<bool> isWantedWhole(graph);
  const auto want = [&](Value value, std::optional<Row> row) {
    if (!row || (rows[value] && rows[value] != row)) isWantedWhole[value] = true;
    rows[value] = row;
  };
  for (const Output& output : graph.outputs()) want(output.value, std::nullopt);
  for (Value node : graph.nodes() | std::views::reverse) {
    const std::optional<Row> own = isWantedWhole[node] ? std::nullopt : rows[node];
    const std::optional<OperandAxes> axes = own ? axesOfRow(node, own->axis) : std::nullopt;
    if (!axes) rows[node].reset();
    for (size_t i = 0; Value operand : node->operands) {
      const std::optional<int> axis = axes ? (*axes)[i++] : std::nullopt;
      want(operand, axis   ? Row{*axis, own->position}
                    : axes ? std::nullopt
                           : rowTakenBy(node, graph));
    }
  }
  return rows;
}

}  // namespace

Graph hoistSlices(const Graph& graph) {
  const ValueMap<std::optional<Row>> rows = findRows(graph);
  if (std::ranges::none_of(graph.nodes(), [&](Value it) { return rows[it].has_value(); })) {
    return copyOf(graph);
  }
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    b.setAttributes(node->attributes);
    std::vector<Value> operands = twinsOf(node->operands, twins);
    const std::optional<Row>& row = rows[node];
    if (!row) {
      const bool isDone = rowTakenBy(node, graph) && rows[node->operands[0]];
      twins[node] = isDone ? operands[0] : b.copy(node, std::move(operands));
      continue;
    }
    const OperandAxes axes = axesOfRow(node, row->axis).value();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (axes[i] && !rows[node->operands[i]])
        operands[i] = b.slice(operands[i], *axes[i], row->position, 1);
    }
    TensorType type = node->type;
    type.shape[row->axis] = 1;
    Op op = node->op;
    if (node->asView<Reshape>()) op = View{Reshape{type.shape}};
    if (node->asView<Broadcast>()) op = View{Broadcast{type.shape}};
    twins[node] = node->as<Composite>()
                      ? b.composite(node->as<Composite>()->kind, std::move(operands))
                      : result.append(std::move(op), std::move(operands), type, node->attributes);
  }
  copyOutputs(graph, twins, result);
  copyShapeGuards(graph, result);
  return withoutRedundantNodes(result);
}

}  // namespace salicon
