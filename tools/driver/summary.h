#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/link/library.h"
#include "tools/driver/dimensions.h"

namespace salicon {

/// The device memory in which a context holds copies of host inputs and outputs.
int64_t stagingBytes(const Plan& plan, const Target& target);
/// What one model and one context allocate or map on the target.
int64_t totalBytes(const Plan& plan, const Target& target);

/// What was made of `--tune-for` and `--memory-limit`.
struct Tailoring {
  std::vector<Variant> variants;
  std::optional<int64_t> memoryLimit;
  /// What was given up to meet the limit, a line each.
  std::vector<std::string> trades;
};

/// A Launch, and where it stands among the plan's other steps.
struct LaunchSite {
  int step = 0;
  /// Unset for the kernels that serve every other shape.
  std::optional<size_t> variant;
  /// The branches and loops around it, outermost first: "if found >= 1", "repeat 100".
  std::vector<std::string> within;
};

std::vector<LaunchSite> launchSitesOf(const Plan& plan);

/// The lines on the machines that the library runs on, its interface, its kernels and its memory.
std::string describeContents(const Library& library, const Tailoring& tailoring);

/// The lines that end a compile. `reason` is why the target was chosen.
std::string summarise(const Library& library, const Tailoring& tailoring,
                      const std::string& reason);

}  // namespace salicon
