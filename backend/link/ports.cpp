#include "backend/link/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "ir/coded_types.h"

namespace salicon {
namespace {

struct Range {
  Expr least;
  Expr most;
};

/// Interval arithmetic whose ends are expressions in the dimensions.
Range rangeOf(const Graph& graph, Expr expr) {
  if (!dependsOnData(graph, expr)) return {expr, expr};
  const Range plain = {expr.bounds().min, expr.bounds().max};
  // Beyond this the ends could wrap, where the constant bounds saturate.
  constexpr int64_t kLargest = int64_t{1} << 48;
  const auto isModest = [](Expr each) {
    return each.bounds().min >= -kLargest && each.bounds().max <= kLargest;
  };
  const bool selects = expr.kind() == ExprKind::Min || expr.kind() == ExprKind::Max;
  if (!selects && !std::ranges::all_of(expr.operands(), isModest)) return plain;

  std::vector<Range> operands;
  for (const Expr operand : expr.operands()) operands.push_back(rangeOf(graph, operand));
  const auto fold = [&](Expr (*rising)(Expr, Expr)) {
    Range result = operands.front();
    for (const auto& [least, most] : std::span(operands).subspan(1)) {
      result = {rising(result.least, least), rising(result.most, most)};
    }
    return result;
  };
  switch (expr.kind()) {
    case ExprKind::Sum: {
      Range sum = {expr.offset(), expr.offset()};
      for (size_t index = 0; auto [least, most] : operands) {
        const int64_t coefficient = expr.coefficients()[index++];
        if (coefficient < 0) std::swap(least, most);
        sum = {sum.least + least * coefficient, sum.most + most * coefficient};
      }
      return sum;
    }
    case ExprKind::Product: {
      const auto isNatural = [](const Range& range) { return range.least.bounds().min >= 0; };
      return std::ranges::all_of(operands, isNatural) ? fold(operator*) : plain;
    }
    case ExprKind::FloorDiv:
      return dependsOnData(graph, expr.operands()[1]) ? plain : fold(floorDiv);
    case ExprKind::Min:
      return fold(min);
    case ExprKind::Max:
      return fold(max);
    default:
      return plain;
  }
}

}  // namespace

int64_t portBytes(const Plan& plan, const Port& port) {
  const DType dtype = port.type.dtype;
  return packedBytes({dtype, {plan.bounds.bytesOf(port.type) / bytesOf(dtype)}}).value();
}

int64_t portBytes(const Plan& plan) {
  int64_t bytes = 0;
  for (const Port& port : plan.ports) bytes += portBytes(plan, port);
  return bytes;
}

int64_t stagingBytesOf(const std::vector<const Plan*>& plans, const Target& target) {
  if (!std::holds_alternative<CudaTarget>(target)) return 0;
  std::vector<int64_t> most;
  for (const Plan* plan : plans) {
    most.resize(std::max(most.size(), plan->ports.size()));
    for (size_t i = 0; i < plan->ports.size(); ++i) {
      most[i] = std::max(most[i], portBytes(*plan, plan->ports[i]));
    }
  }
  return std::reduce(most.begin(), most.end());
}

std::string describeType(const Port& port) {
  std::string text = toString(port.type);
  if (!port.isInput) return text;
  const Shape& shape = port.type.shape;
  for (auto extent = shape.begin(); extent != shape.end(); ++extent) {
    if (extent->isConstant() || std::find(shape.begin(), extent, *extent) != extent) continue;
    text += fmt::format(", {}={}..{}", extent->name(), extent->bounds().min, extent->bounds().max);
  }
  return text;
}

bool dependsOnData(const Graph& graph, Expr expr) { return graph.binderOf(expr) != nullptr; }

bool dependsOnData(const Graph& graph, const Shape& shape) {
  return std::ranges::any_of(shape, [&](Expr extent) { return dependsOnData(graph, extent); });
}

Expr ceilingOf(const Graph& graph, Expr extent) {
  if (!dependsOnData(graph, extent)) return extent;
  return min(rangeOf(graph, extent).most, extent.bounds().max);
}

std::vector<StateExtent> stateExtentsOf(const Graph& graph) {
  std::vector<StateExtent> extents;
  for (int index = 0; Value input : graph.inputs()) {
    const Output* output = graph.replacementOf(index++);
    for (int axis = 0; output && axis < input->rank(); ++axis) {
      const StateExtent extent = {input->as<Input>()->name, input->shape()[axis],
                                  output->value->shape()[axis]};
      const auto isSame = [&](const StateExtent& other) {
        return other.now == extent.now && other.next == extent.next;
      };
      if (std::ranges::none_of(extents, isSame)) extents.push_back(extent);
    }
  }
  return extents;
}

}  // namespace salicon
