#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/plan/plan.h"

namespace salicon {

/// A Launch, and where it stands among the plan's other steps.
struct LaunchSite {
  int step = 0;
  /// Unset for the kernels that serve every other shape.
  std::optional<size_t> variant;
  /// The branches and loops around it, outermost first: "if found >= 1", "repeat 100".
  std::vector<std::string> within;
};

std::vector<LaunchSite> launchSitesOf(const Plan& plan, const EntryPlan& entry);

}  // namespace salicon
