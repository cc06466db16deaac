#include "tools/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/package/ports.h"
#include "backend/package/weights_layout.h"
#include "frontend/node/malformed.h"
#include "ir/graph/sequences.h"
#include "tools/options/targets.h"
#include "tools/options/text.h"
#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

std::string countLaunches(const Plan& plan, const std::vector<LaunchSite>& sites,
                          std::optional<size_t> variant) {
  int64_t once = 0;
  int governed = 0;
  for (const LaunchSite& site : sites) {
    if (site.variant != variant) continue;
    // A kernel that is launched several times in a row has a loop of its own.
    const KernelCandidate& kernel = std::get<Launch>(plan.steps[site.step]).kernels.back();
    const int64_t times = kernel.needs.launches.constant().value_or(1);
    if (site.within.size() == (times > 1 ? 1 : 0)) {
      once += times;
    } else {
      ++governed;
    }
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

/// That state is full, or not yet filled, says nothing of the inputs' shapes.
bool isLimitOfState(const Graph& graph, Expr condition) {
  return std::ranges::any_of(stateExtentsOf(graph), [&](const auto& extent) {
    const auto& [state, now, next] = extent;
    return condition == lessEqual(next, now.bounds().max) ||
           (state == kHasEncoded && condition.dependsOn(now));
  });
}

/// Why a run may refuse shapes that lie within the ranges.
std::vector<std::string> restrictionsOf(const Graph& graph) {
  constexpr size_t kMostListed = 3;
  constexpr size_t kMostSymbols = 6;
  std::vector<std::string> messages;
  for (const auto& [condition, message, isAssumed] : graph.shapeGuardsAfter(nullptr)) {
    if (isLimitOfState(graph, condition)) continue;
    std::string line = printable(message.substr(0, message.find('\n')));
    if (std::ranges::count(messages, line) > 0) continue;
    if (condition.symbols().size() > kMostSymbols || failsNearBounds(condition))
      messages.push_back(std::move(line));
  }
  if (const size_t count = messages.size(); count > kMostListed + 1) {
    messages.resize(kMostListed);
    messages.push_back(fmt::format("and for {} more reasons", count - kMostListed));
  }
  return messages;
}

/// Why each branch that no run can take is so.
void addRefusedBranches(const Graph& graph, std::set<std::string>& reasons) {
  for (const auto& [condition, message, isAssumed] : graph.shapeGuards()) {
    const size_t found = message.rfind(frontend::kRefusedBranch);
    if (found == std::string::npos) continue;
    const size_t start = found + frontend::kRefusedBranch.size();
    reasons.insert(printable(message.substr(start, message.find('\n', start) - start)));
  }
  for (Value node : graph.nodes()) {
    for (const Graph* body : bodiesOf(node->op)) addRefusedBranches(*body, reasons);
  }
}

std::string describeRefusedBranches(const Graph& graph) {
  std::set<std::string> reasons;
  addRefusedBranches(graph, reasons);
  if (reasons.empty()) return "";
  return labelled("fails", "any run that takes a branch which does not suit the shapes:") +
         labelled("", *reasons.begin()) +
         (reasons.size() > 1 ? labelled("", fmt::format("and {} more", reasons.size() - 1)) : "");
}

std::string describeLimit(const Plan& plan, const EntrySummaries& entrySummaries) {
  constexpr size_t kMostListed = 8;
  const std::optional<int64_t> limit = entrySummaries.front().memoryLimit;
  if (!limit) return "";
  std::string text = formatBytes(*limit);
  std::vector<std::string> trades;
  for (size_t i = 0; i < entrySummaries.size(); ++i) {
    const std::string entry = entrySummaries.size() > 1 ? plan.entries[i].name + ": " : "";
    for (const std::string& trade : entrySummaries[i].trades) trades.push_back(entry + trade);
  }
  if (trades.empty()) return labelled("limit", text + ", met at full speed");
  text = labelled("limit", text + ", met by giving up some speed:");
  for (size_t i = 0; i < std::min(trades.size(), kMostListed); ++i) text += labelled("", trades[i]);
  if (trades.size() <= kMostListed) return text;
  return text + labelled("", fmt::format("and {} more, which --report lists",
                                         trades.size() - kMostListed));
}

std::string describeInterface(const EntryPlan& entry, const EntrySummary& entrySummary) {
  std::string text;
  for (const Port& port : entry.ports) {
    text += labelled(port.isInput ? "input" : "output",
                     fmt::format("{}: {}", port.name, describeType(port)));
  }
  if (const std::vector<std::string> reasons = restrictionsOf(entry.graph()); !reasons.empty()) {
    text += labelled("refuses", "some shapes within those ranges:");
    for (const std::string& each : reasons) text += labelled("", each);
  }
  text += describeRefusedBranches(entry.graph());
  return text + entrySummary.outputs + entrySummary.training + entrySummary.narrowing;
}

std::string describeKernels(const TargetPlan& planned, const EntryPlan& entry) {
  const std::vector<LaunchSite> sites = launchSitesOf(planned.plan, entry);
  std::string text =
      labelled("kernels", fmt::format("{}, {} distinct", countLaunches(planned.plan, sites, {}),
                                      countDistinctKernels(planned.code, sites)));
  for (size_t index = 0; const VariantPlan& variant : entry.variants) {
    text += labelled("variant", fmt::format("{}: {}", toString(variant.values),
                                            countLaunches(planned.plan, sites, index++)));
  }
  return text;
}

std::string describeMemory(const TargetPlan& planned) {
  const Memory memory = memoryOf({&planned, 1});
  std::string text = labelled("weights", formatBytes(memory.weights));
  if (memory.variables > 0)
    text += labelled("trained", formatBytes(memory.variables) + " of variables");
  text += labelled("arena", formatBytes(memory.arena));
  if (memory.state > 0) text += labelled("state", formatBytes(memory.state));
  const bool isCuda = std::holds_alternative<CudaTarget>(planned.target);
  if (memory.staging > 0)
    text +=
        labelled("staging", formatBytes(memory.staging) + " for inputs and outputs on the host");
  return text + labelled("total", formatBytes(memory.total) + (isCuda ? " on the GPU" : ""));
}

std::string describeUncounted(const Library& library) {
  if (library.isCuda())
    return "the CUDA driver's context and the kernels' code, often hundreds of MiB";
  int64_t callerBytes = 0;
  for (const EntryPlan& entry : library.entries())
    callerBytes = std::max(callerBytes, portBytes(entry));
  return fmt::format("your inputs and outputs ({}), the code and threads' stacks",
                     formatBytes(callerBytes));
}

}  // namespace

std::string describeContents(const Library& library,
                             std::span<const EntrySummaries> entrySummaries) {
  const auto [machines, widening] = reachOf(library.targets(), library.toolchain.cudaVersion);
  std::string text = labelled(
      "runs on",
      widening.empty() ? machines : fmt::format("{} ({} widens that)", machines, widening));
  const auto heading = [&](const EntryPlan& entry) {
    return library.entries().size() > 1 ? labelled("entry", entry.name) : "";
  };
  const bool hasOnePlan = library.plans.size() == 1;
  for (size_t i = 0; const EntryPlan& entry : library.entries()) {
    text += heading(entry) + describeInterface(entry, entrySummaries.front()[i++]);
    if (hasOnePlan) text += describeKernels(library.plans.front(), entry);
  }
  const std::string besides = labelled("besides", describeUncounted(library));
  if (hasOnePlan) {
    return text + describeMemory(library.plans.front()) + besides +
           describeLimit(library.plans.front().plan, entrySummaries.front());
  }
  for (size_t i = 0; const TargetPlan& planned : library.plans) {
    text += labelled("plan", archName(planned.target));
    for (const EntryPlan& entry : planned.plan.entries) {
      text += heading(entry) + describeKernels(planned, entry);
    }
    text += describeMemory(planned) + describeLimit(planned.plan, entrySummaries[i++]);
  }
  return text + besides +
         labelled("stored",
                  formatBytes(layOutWeights(library.plans).bytes) + " of weights for all plans");
}

std::string summarize(const Library& library, std::span<const EntrySummaries> entrySummaries,
                      const std::string& reason) {
  return fmt::format("wrote {}{} and {}\n", library.path.string(),
                     library.externalWeights ? ", " + library.weightsPath().string() : "",
                     library.headerPath().string()) +
         labelled("target", fmt::format("{} {} ({})", targetName(library),
                                        archName(library.targets()), reason)) +
         describeContents(library, entrySummaries);
}

}  // namespace salicon
