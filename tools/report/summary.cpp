#include "tools/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/package/ports.h"
#include "tools/options/targets.h"
#include "tools/options/text.h"
#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

std::string countLaunches(const std::vector<LaunchSite>& sites, std::optional<size_t> variant) {
  int once = 0;
  int governed = 0;
  for (const LaunchSite& site : sites) {
    if (site.variant == variant) ++(site.within.empty() ? once : governed);
  }
  return fmt::format("{} in a run", once) +
         (governed == 0 ? "" : fmt::format(" and {} in branches or loops", governed));
}

size_t countDistinctKernels(const Code& code, const std::vector<LaunchSite>& sites) {
  std::set<std::string_view> symbols;
  for (const LaunchSite& site : sites) {
    for (const KernelCall& call : code.calls[site.step]) symbols.insert(call.symbol);
  }
  return symbols.size();
}

/// Whether the condition fails with each dimension at an end of its range, or next to one. Many
/// that cannot be proved always hold, and this tells them from those that rule out shapes.
bool failsNearBounds(Expr condition) {
  if (condition.symbols().empty()) return condition == 0;
  const Expr symbol = condition.symbols()[0];
  const auto [least, most] = symbol.bounds();
  const std::set<int64_t> values{least, std::min(least + 1, most), std::max(most - 1, least), most};
  return std::ranges::any_of(
      values, [&](int64_t value) { return failsNearBounds(substitute(condition, symbol, value)); });
}

/// Why a run may refuse shapes that lie within the ranges.
std::vector<std::string> restrictionsOf(const Graph& graph) {
  constexpr size_t kMostListed = 3;
  constexpr size_t kMostSymbols = 6;
  std::vector<std::string> messages;
  for (const auto& [condition, message, isAssumed] : graph.shapeGuardsAfter(nullptr)) {
    if (condition.symbols().size() > kMostSymbols || failsNearBounds(condition))
      messages.push_back(printable(message.substr(0, message.find('\n'))));
  }
  if (const size_t count = messages.size(); count > kMostListed + 1) {
    messages.resize(kMostListed);
    messages.push_back(fmt::format("and for {} more reasons", count - kMostListed));
  }
  return messages;
}

std::string describeLimit(const Library& library, const EntrySummaries& entrySummaries) {
  constexpr size_t kMostListed = 8;
  const std::optional<int64_t> limit = entrySummaries.front().memoryLimit;
  if (!limit) return "";
  std::string text = formatBytes(*limit);
  std::vector<std::string> trades;
  for (size_t i = 0; i < entrySummaries.size(); ++i) {
    const std::string entry = entrySummaries.size() > 1 ? library.plan.entries[i].name + ": " : "";
    for (const std::string& trade : entrySummaries[i].trades) trades.push_back(entry + trade);
  }
  if (trades.empty()) return labelled("limit", text + ", met at full speed");
  text = labelled("limit", text + ", met by giving up some speed:");
  for (size_t i = 0; i < std::min(trades.size(), kMostListed); ++i) text += labelled("", trades[i]);
  if (trades.size() <= kMostListed) return text;
  return text + labelled("", fmt::format("and {} more, which --report lists",
                                         trades.size() - kMostListed));
}

std::string describeEntry(const Library& library, const EntryPlan& entry,
                          const EntrySummary& entrySummary) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += labelled(label, value);
  };
  for (const Port& port : entry.ports) {
    line(port.isInput ? "input" : "output", fmt::format("{}: {}", port.name, describeType(port)));
  }
  if (const std::vector<std::string> reasons = restrictionsOf(entry.graph()); !reasons.empty()) {
    line("refuses", "some shapes within those ranges:");
    for (const std::string& each : reasons) line("", each);
  }
  text += entrySummary.training;
  const std::vector<LaunchSite> sites = launchSitesOf(library.plan, entry);
  line("kernels", fmt::format("{}, {} distinct", countLaunches(sites, std::nullopt),
                              countDistinctKernels(library.code, sites)));
  for (size_t index = 0; const VariantPlan& variant : entry.variants) {
    line("variant", fmt::format("{}: {}", toString(variant.values), countLaunches(sites, index++)));
  }
  return text;
}

}  // namespace

std::string describeContents(const Library& library, const EntrySummaries& entrySummaries) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += labelled(label, value);
  };
  const Target& target = library.target;
  const Plan& plan = library.plan;

  const auto [machines, widening] = reachOf(target, library.toolchain.cudaVersion);
  line("runs on",
       widening.empty() ? machines : fmt::format("{} ({} widens that)", machines, widening));
  int64_t callerBytes = 0;
  for (size_t i = 0; const EntryPlan& entry : library.plan.entries) {
    if (library.plan.entries.size() > 1) line("entry", entry.name);
    text += describeEntry(library, entry, entrySummaries[i++]);
    callerBytes = std::max(callerBytes, portBytes(entry));
  }
  line("weights", formatBytes(plan.weightsBytes));
  if (plan.variablesBytes > 0) line("trained", formatBytes(plan.variablesBytes) + " of variables");
  line("arena", formatBytes(plan.arenaBytes));
  if (plan.stateBytes > 0) line("state", formatBytes(plan.stateBytes));
  const bool isCuda = std::holds_alternative<CudaTarget>(target);
  line("total", formatBytes(totalBytes(plan, target)) +
                    (isCuda ? " on the GPU, with room for the inputs and outputs" : ""));
  line("besides", isCuda ? "the CUDA driver's context and the kernels' code, often hundreds of MiB"
                         : fmt::format("your inputs and outputs ({}), the code and threads' stacks",
                                       formatBytes(callerBytes)));
  return text + describeLimit(library, entrySummaries);
}

std::string summarize(const Library& library, const EntrySummaries& entrySummaries,
                      const std::string& reason) {
  const Target& target = library.target;
  return fmt::format("wrote {}{} and {}\n", library.path.string(),
                     library.externalWeights ? ", " + library.weightsPath().string() : "",
                     library.headerPath().string()) +
         labelled("target",
                  fmt::format("{} {} ({})", targetName(target), archName(target), reason)) +
         describeContents(library, entrySummaries);
}

}  // namespace salicon
