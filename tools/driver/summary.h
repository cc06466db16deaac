#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/link/library.h"
#include "tools/driver/dimensions.h"

namespace salicon {

/// What each context allocates on the target.
int64_t contextBytes(const Library& library);
/// What one model and one context allocate or map on the target.
int64_t totalBytes(const Library& library);

/// A Launch, and where it stands among the plan's other steps.
struct LaunchSite {
  int step = 0;
  /// Unset for the kernels that serve every other shape.
  std::optional<size_t> variant;
  /// The branches and loops around it, outermost first: "if found >= 1", "repeat 100".
  std::vector<std::string> within;
};

std::vector<LaunchSite> launchSitesOf(const Plan& plan);

/// The lines that end a compile. `reason` is why the target was chosen.
std::string summarise(const Library& library, const std::vector<Variant>& variants,
                      const std::string& reason);

}  // namespace salicon
