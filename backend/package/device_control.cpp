#include "backend/package/device_control.h"

#include <algorithm>

#include "backend/package/ports.h"
#include "ir/plan/custom_launch.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

bool mentions(std::span<const Expr> exprs, Expr symbol) {
  return std::ranges::any_of(exprs, [&](Expr expr) { return expr.dependsOn(symbol); });
}

/// What the host evaluates to take a step, but for its kernels' dimensions.
std::vector<Expr> hostExpressionsOf(const TargetPlan& planned, int index) {
  const Plan& plan = planned.plan;
  const auto ofLaunch = [&](const Launch& launch) {
    std::vector<Expr> exprs;
    std::ranges::transform(launch.kernels, std::back_inserter(exprs), &KernelCandidate::guard);
    for (const KernelCall& call : planned.code.calls[index]) {
      exprs.push_back(call.tasks);
      // A plugin's kernel reads no counter.
      if (customIn(launch.group)) std::ranges::copy(call.dimensions, std::back_inserter(exprs));
      for (const kernel::TensorMap& map : call.tensorMaps) {
        exprs.push_back(map.start);
        exprs.insert(exprs.end(), map.extents.begin(), map.extents.end());
        exprs.insert(exprs.end(), map.strides.begin(), map.strides.end());
      }
    }
    return exprs;
  };
  const auto ofLoop = [&](const LoopStep& loop) {
    return std::vector{loop.tripCount, loop.condition ? plan.offsetOf(*loop.condition) : Expr(0)};
  };
  return std::visit(
      Overloaded{ofLaunch, ofLoop,
                 [&](const ReadScalar& read) { return std::vector{plan.offsetOf(read.from)}; },
                 [](const auto& step) { return std::vector{step.condition}; }},
      plan.steps[index]);
}

bool isInInterface(const EntryPlan& entry, Expr symbol) {
  const auto inPort = [&](const Port& port) {
    const VaryingShape shape = entry.shapeOf(port);
    return shape.rank.dependsOn(symbol) || mentions(shape.extents, symbol) ||
           mentions(port.type.shape, symbol);
  };
  return std::ranges::any_of(entry.ports, inPort) ||
         std::ranges::any_of(stateExtentsOf(entry.graph()),
                             [&](const StateExtent& it) { return it.next.dependsOn(symbol); });
}

}  // namespace

std::optional<int> armsDecidedBy(const TargetPlan& planned, const EntryPlan& entry, int read,
                                 int end) {
  const std::vector<Step>& steps = planned.plan.steps;
  const auto& step = std::get<ReadScalar>(steps[read]);
  const auto [least, most] = step.symbol.bounds();
  if (!step.isWithinBounds || least != 0 || most != 1 || isInInterface(entry, step.symbol)) {
    return std::nullopt;
  }
  const auto armAt = [&](int index) {
    return index < end ? std::get_if<IfStep>(&steps[index]) : nullptr;
  };
  int first = read + 1;
  while (first < end && std::holds_alternative<Launch>(steps[first])) ++first;
  const int second = armAt(first) ? first + 1 + armAt(first)->steps : end;
  if (!armAt(second) || !armAt(first)->condition.dependsOn(step.symbol)) return std::nullopt;

  for (int index = read + 1; index < end; ++index) {
    if (index == first || index == second) continue;
    const auto takes = [&](const KernelCall& call) {
      return mentions(call.dimensions, step.symbol);
    };
    if (mentions(hostExpressionsOf(planned, index), step.symbol) ||
        std::ranges::any_of(planned.code.calls[index], takes)) {
      return std::nullopt;
    }
  }
  return first;
}

bool isCountedOnDevice(const TargetPlan& planned, int loop) {
  const auto& step = std::get<LoopStep>(planned.plan.steps[loop]);
  if (!step.counter) return false;
  for (int index = loop + 1; index <= loop + step.steps; ++index) {
    if (mentions(hostExpressionsOf(planned, index), step.index)) return false;
  }
  return true;
}

}  // namespace salicon
