#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

/// Adds the launches among the steps from `around.step` up to `end`.
void addSites(const Plan& plan, LaunchSite around, int end, std::vector<LaunchSite>& sites) {
  for (; around.step < end; ++around.step) {
    const Step& step = plan.steps[around.step];
    const auto enter = [&](std::string label, int steps) {
      LaunchSite inside = around;
      ++inside.step;
      inside.within.push_back(std::move(label));
      addSites(plan, inside, inside.step + steps, sites);
      around.step += steps;
    };
    if (std::holds_alternative<Launch>(step)) {
      sites.push_back(around);
    } else if (const auto* when = std::get_if<IfStep>(&step)) {
      enter("if " + toString(when->condition), when->steps);
    } else if (const auto* repeat = std::get_if<LoopStep>(&step)) {
      enter((repeat->condition ? "repeat at most " : "repeat ") + toString(repeat->tripCount),
            repeat->steps);
    }
  }
}

}  // namespace

std::vector<LaunchSite> launchSitesOf(const Plan& plan, const EntryPlan& entry) {
  std::vector<LaunchSite> sites;
  int first = entry.firstStep;
  // Each variant's steps are under an IfStep, and so are the general ones that follow them.
  for (size_t variant = 0; variant < entry.variants.size(); ++variant) {
    const int end = first + 1 + std::get<IfStep>(plan.steps[first]).steps;
    addSites(plan, {first + 1, variant}, end, sites);
    first = end;
  }
  addSites(plan, {entry.variants.empty() ? first : first + 1}, entry.endStep, sites);
  return sites;
}

}  // namespace salicon
