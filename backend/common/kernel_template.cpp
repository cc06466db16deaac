#include "backend/common/kernel_template.h"

#include <algorithm>

#include "backend/common/producer.h"
#include "ir/plan/work.h"

namespace salicon {

double Roofline::secondsFor(const Group& group, double utilization) const {
  double moved = 0;
  for (const auto* values : {&group.sources, &group.results}) {
    for (Value value : *values) {
      moved +=
          static_cast<double>(upperBound(elementCount(value->shape()))) * bytesOf(value->dtype());
    }
  }
  return latency + moved / bytes +
         static_cast<double>(upperBound(operationsOf(group))) / (flops * utilization);
}

double Roofline::secondsBesideMatmul(const Group& group) const {
  double operations = 0;
  for (Value node : group.nodes) {
    if (node->as<Map>() && !node->foldable)
      operations += static_cast<double>(upperBound(elementCount(node->shape())));
  }
  // The peak counts two for each instruction.
  return 2 * operations / flops;
}

Needs alongLastAxes(Value anchor) {
  Needs needs;
  for (Value operand : anchor->operands) {
    OperandNeeds& own = needs.operands.emplace_back();
    if (operand->rank() > 0) own.innermost = operand->rank() - 1;
  }
  return needs;
}

KernelCandidates fallbackCandidates(const Group& group) {
  // A matmul that tiles would suit is this much slower without them.
  constexpr int64_t kUntiledSlowdown = 8;
  if (group.anchor && group.anchor->as<Composite>()) return {};
  const std::optional<Matmul> matmul = Matmul::of(group);
  if (!matmul) return {KernelCandidate()};
  if (producerIn(group)) return {};
  const int64_t reuse =
      std::min({upperBound(matmul->m()), upperBound(matmul->n()), kUntiledSlowdown});
  return {{.utilization = 1.0 / static_cast<double>(reuse)}};
}

}  // namespace salicon
