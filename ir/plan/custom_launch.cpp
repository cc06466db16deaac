#include "ir/plan/custom_launch.h"

#include <algorithm>
#include <utility>

namespace salicon {
namespace {

auto findOutput(const Group& group, size_t output) {
  return std::ranges::find(group.results, output,
                           [](Value it) { return static_cast<size_t>(it->as<Custom>()->output); });
}

}  // namespace

bool areOutputsOfOneCall(Value lhs, Value rhs) {
  if (!lhs->as<Custom>() || !rhs->as<Custom>() || lhs->operands != rhs->operands) return false;
  Custom call = *lhs->as<Custom>();
  return std::exchange(call.output, rhs->as<Custom>()->output) != rhs->as<Custom>()->output &&
         call == *rhs->as<Custom>();
}

KernelCandidate customKernelOf(const Group& group) {
  const Custom& op = *customIn(group);
  Needs needs{.launches = std::ssize(op.tasks)};
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    if (findOutput(group, output) == group.results.end())
      needs.workspaces.push_back({"unread output of " + op.kernel, op.outputs[output]});
  }
  if (op.workspaceBytes != 0)
    needs.workspaces.push_back({"workspace of " + op.kernel, {DType::U8, {op.workspaceBytes}}});
  return {.kernelTemplate = "plugin", .needs = std::move(needs)};
}

size_t argumentOfOutput(const Group& group, size_t output) {
  size_t position = group.sources.size() + (findOutput(group, output) - group.results.begin());
  if (findOutput(group, output) != group.results.end()) return position;
  for (size_t earlier = 0; earlier < output; ++earlier) {
    if (findOutput(group, earlier) == group.results.end()) ++position;
  }
  return position;
}

}  // namespace salicon
