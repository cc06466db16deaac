#include "ir/plan/group.h"

#include <algorithm>

namespace salicon {

bool isPerSequence(const Group& group, const ValueMap<bool>& perSequence) {
  return std::ranges::any_of(group.results,
                             [&](Value it) { return perSequence[it] || it->as<Stack>(); });
}

std::vector<Origin> originsOf(const Group& group) {
  std::vector<Origin> origins;
  for (Value node : group.nodes) {
    // A view costs nothing, and may have come with an operand from a node that runs elsewhere.
    const bool works = !node->as<View>() || node == group.results.front();
    if (!works || node->as<Constant>() || node->origin().op.empty()) continue;
    if (std::ranges::count(origins, node->origin()) == 0) origins.push_back(node->origin());
  }
  return origins;
}

}  // namespace salicon
