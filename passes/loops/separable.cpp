#include "passes/loops/separable.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/recurrence.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

using Separation = std::optional<OperandAxes>;

Separation only(std::optional<int> axis) { return OperandAxes{axis}; }

/// A run of the result's axis is a run of the source's if as much lies outside each, and one
/// merely splits the other.
Separation throughReshape(std::span<const Expr> source, std::span<const Expr> result, int axis) {
  const Expr outer = elementCount(result.first(axis));
  for (int from = 0; from < std::ssize(source); ++from) {
    if (source[from] == 1 || elementCount(source.first(from)) != outer) continue;
    if (exactQuotient(source[from], result[axis]) || exactQuotient(result[axis], source[from])) {
      return only(from);
    }
  }
  return std::nullopt;
}

Separation throughView(Value node, int axis) {
  const Shape& source = node->operands[0]->shape();
  return std::visit(
      Overloaded{
          [&](const Reshape&) { return throughReshape(source, node->shape(), axis); },
          [&](const Permute& permute) { return only(permute.order[axis]); },
          [&](const Slice& slice) {
            return slice.axis != axis || slice.step > 0 ? only(axis) : std::nullopt;
          },
          [&](const Pad&) { return only(axis); },
          [&](const Broadcast&) {
            return only(source[axis] == node->shape()[axis] ? std::optional(axis) : std::nullopt);
          },
          [&](const Window&) { return axis < std::ssize(source) ? only(axis) : std::nullopt; },
      },
      node->as<View>()->step);
}

Separation byLabel(const Contract& contract, int label) {
  OperandAxes axes;
  for (const Axes& labels : {contract.lhs, contract.rhs}) {
    const auto count = std::ranges::count(labels, label);
    if (count > 1) return std::nullopt;
    axes.emplace_back();
    if (count == 1) axes.back() = std::ranges::find(labels, label) - labels.begin();
  }
  return axes;
}

/// A composite is rebuilt on slices of its operands, so its body must treat all positions alike.
Separation throughBody(const Graph& body, int axis) {
  constexpr int kUnused = -2;
  constexpr int kWhole = -1;
  const Value result = body.outputs()[0].value;
  ValueMap<int> along(body, kUnused);
  along[result] = axis;
  for (Value node : body.nodes() | std::views::reverse) {
    if (along[node] == kUnused) continue;
    Separation axes = OperandAxes(node->operands.size());
    if (along[node] != kWhole) {
      if (node->shape()[along[node]] != result->shape()[axis] || shifts(node, along[node])) {
        return std::nullopt;
      }
      if (!node->as<Input>()) axes = separate(node, along[node]);
      if (!axes) return std::nullopt;
    }
    for (size_t i = 0; Value operand : node->operands) {
      const int wanted = (*axes)[i++].value_or(kWhole);
      if (along[operand] != kUnused && along[operand] != wanted) return std::nullopt;
      along[operand] = wanted;
    }
  }
  OperandAxes axes;
  for (Value input : body.inputs()) {
    axes.push_back(along[input] < 0 ? std::nullopt : std::optional(along[input]));
  }
  if (axes == OperandAxes(axes.size())) return std::nullopt;
  return axes;
}

/// Only the sequences of a batch are independent.
Separation throughRecurrence(Value node, int axis) {
  if (axis != 2) return std::nullopt;
  const Recurrence& layer = *node->asComposite<Recurrence>();
  OperandAxes axes(node->operands.size());
  for (size_t direction = 0; direction < layer.directions.size(); ++direction) {
    const DirectionOperands own = operandsOf(layer, node->operands, direction);
    axes[own.first] = 1;
    for (int state = 0; state < layer.states; ++state) axes[own.first + 2 + state] = 0;
    if (own.lengths) axes.back() = 0;
  }
  return axes;
}

}  // namespace

std::optional<OperandAxes> separate(Value node, int axis) {
  const auto alike = [&](bool holds) -> Separation {
    return holds ? Separation(OperandAxes(node->operands.size(), axis)) : std::nullopt;
  };
  return std::visit(Overloaded{
                        [&](const Map&) { return alike(true); },
                        [&](const Check&) { return alike(true); },
                        [&](const Materialize&) { return alike(!node->operands[0]->foldable); },
                        [&](const View&) { return throughView(node, axis); },
                        [&](const Concat& concat) { return alike(concat.axis != axis); },
                        [&](const Scan& scan) { return alike(scan.axis != axis); },
                        [&](const Scatter& scatter) {
                          return alike(scatter.axis != axis &&
                                       node->operands[2]->shape()[axis] == node->shape()[axis]);
                        },
                        [&](const Gather& gather) -> Separation {
                          const int rank = node->operands[1]->rank();
                          if (axis < gather.axis) return OperandAxes{axis, std::nullopt};
                          if (axis < gather.axis + rank)
                            return OperandAxes{std::nullopt, axis - gather.axis};
                          return OperandAxes{axis - rank + 1, std::nullopt};
                        },
                        [&](const Reduce& reduce) {
                          int from = axis;
                          for (const int dropped : reduce.axes) from += dropped <= from ? 1 : 0;
                          return only(from);
                        },
                        [&](const Contract& contract) { return byLabel(contract, axis); },
                        [&](const Composite& composite) {
                          if (const auto* sort = node->asComposite<Sort>())
                            return alike(sort->axis != axis);
                          if (node->asComposite<Determinant>()) return alike(true);
                          if (node->asComposite<Recurrence>()) return throughRecurrence(node, axis);
                          if (node->asComposite<SearchSorted>()) {
                            return axis == 0 ? alike(true) : OperandAxes{std::nullopt, axis};
                          }
                          return throughBody(*composite.body, axis);
                        },
                        [](const auto&) { return Separation(); },
                    },
                    node->op);
}

std::vector<OperandAxes> separateTerms(Value node) {
  std::vector<OperandAxes> ways;
  if (const auto* reduce = node->as<Reduce>()) {
    for (const int axis : reduce->axes) ways.push_back({axis});
  } else if (const auto* contract = node->as<Contract>()) {
    for (const int label : contract->lhs) {
      if (label < node->rank()) continue;
      if (Separation axes = byLabel(*contract, label)) ways.push_back(std::move(*axes));
    }
  }
  return ways;
}

bool shifts(Value node, int axis) {
  const auto* slice = node->asView<Slice>();
  const auto* window = node->asView<Window>();
  return (slice && slice->axis == axis) || (window && window->axis == axis);
}

std::optional<Expr> exactQuotient(Expr dividend, Expr divisor) {
  if (dividend == divisor) return 1;
  if (divisor.bounds().min < 1) return std::nullopt;
  const Expr quotient = floorDiv(dividend, divisor);
  return quotient * divisor == dividend ? std::optional(quotient) : std::nullopt;
}

}  // namespace salicon
