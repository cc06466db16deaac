#include "ir/plan/plan.h"

#include <algorithm>

namespace salicon {

std::vector<Origin> originsOf(const Group& group) {
  std::vector<Origin> origins;
  for (Value node : group.nodes) {
    // A view costs nothing, and may have come with an operand from a node that runs elsewhere.
    const bool works = !node->as<View>() || node == group.results.front();
    if (!works || node->as<Constant>() || node->origin.op.empty()) continue;
    const auto known = std::ranges::find_if(origins, [&](const Origin& origin) {
      return origin.op == node->origin.op && origin.name == node->origin.name;
    });
    if (known == origins.end()) origins.push_back(node->origin);
  }
  return origins;
}

std::vector<Port> portsOf(const Graph& graph) {
  std::vector<Port> ports;
  for (int index = 0; Value input : graph.inputs()) {
    if (!graph.replacementOf(index++))
      ports.push_back({input->as<Input>()->name, input->type, true});
  }
  for (const Output& output : graph.outputs()) {
    if (!output.replaces) ports.push_back({output.name, output.value->type});
  }
  return ports;
}

Expr Plan::offsetOf(const Placement& placement, const Coordinates& position) const {
  Coordinates at = placement.origin;
  std::transform(position.rbegin(), position.rend(), at.rbegin(), at.rbegin(), std::plus{});
  const Axes& order = buffers[placement.buffer].order;
  return flatten(pick(at, order), pick(placement.frame, order));
}

}  // namespace salicon
