#include "tools/compiler/library_description.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/toolchain/fatbin.h"
#include "ir/plan/work.h"
#include "ir/support/spelling.h"
#include "passes/bufferize/usage.h"
#include "tools/options/text.h"
#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

std::string recordedFlags(const CompileOptions& options, const Library& library) {
  std::vector<OptionValue> values = {{"target", std::string(targetName(library))},
                                     {"arch", archName(library.targets())}};
  std::ranges::copy(options.recorded, std::back_inserter(values));
  return spellFlags(values);
}

std::string listLaunches(const TargetPlan& planned, const EntryPlan& entry) {
  std::string text = fmt::format("\n{:>10}  kernel: nodes\n", "alive");
  const std::vector<int64_t> live = liveBytesOf(planned.plan);
  std::vector<std::string> within;
  for (const LaunchSite& site : launchSitesOf(planned.plan, entry)) {
    std::vector<std::string> now = site.within;
    if (site.variant) now.insert(now.begin(), fmt::format("variant {}", *site.variant + 1));
    for (size_t depth = std::ranges::mismatch(now, within).in1 - now.begin(); depth < now.size();
         ++depth) {
      text += fmt::format("{:{}}{}\n", "", 12 + 2 * depth, now[depth]);
    }
    within = std::move(now);
    const auto& launch = std::get<Launch>(planned.plan.steps[site.step]);
    const std::vector<KernelCall>& calls = planned.code.calls[site.step];
    text += fmt::format("{:>10}  {:{}}{}: {}\n", formatBytes(live[site.step]), "",
                        2 * within.size(), calls.back().symbol, describeNodes(launch.group));
    for (size_t i = 0; i + 1 < calls.size(); ++i) {
      text += fmt::format("{:{}}or {} if {}\n", "", 14 + 2 * within.size(), calls[i].symbol,
                          toString(launch.kernels[i].guard));
    }
  }
  return text;
}

}  // namespace

std::string describeLibrary(const Library& library, std::span<const EntrySummaries> entrySummaries,
                            const CompileOptions& options) {
  std::string launches;
  for (const TargetPlan& planned : library.plans) {
    if (library.plans.size() > 1) launches += "\n" + labelled("plan", archName(planned.target));
    for (size_t i = 0; const EntryPlan& entry : planned.plan.entries) {
      if (library.entries().size() > 1) launches += "\n" + labelled("entry", entry.name);
      launches += entrySummaries.front()[i++].work + listLaunches(planned, entry);
    }
  }
  std::string tools = "saliconc " SALICON_VERSION;
  if (library.isCuda()) tools += " and CUDA " + formatCudaVersion(library.toolchain.cudaVersion);
  return labelled("built by", tools) + labelled("with", recordedFlags(options, library)) +
         labelled("target",
                  fmt::format("{} {}", targetName(library), archName(library.targets()))) +
         describeContents(library, entrySummaries) + launches;
}

}  // namespace salicon
