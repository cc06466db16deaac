#include "tools/compiler/library_description.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/toolchain/fatbin.h"
#include "ir/plan/work.h"
#include "ir/support/spelling.h"
#include "passes/bufferize/usage.h"
#include "tools/options/flag_words.h"
#include "tools/options/text.h"
#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

using Flags = std::vector<std::string>;

void addFlagsOfEntry(const CompileOptions& options, Flags& flags) {
  const auto add = [&](std::string_view flag, const std::string& value) {
    flags.push_back(fmt::format("{} {}", flag, shellWord(value)));
  };
  std::ranges::copy(options.training.flags, std::back_inserter(flags));
  const ImportOptions& import = options.import;
  for (const auto& [name, bounds] : import.dimensions) {
    add("--dim", name + "=" + formatBounds(bounds));
  }
  for (const auto& [name, shape] : import.shapes) add("--shape", name + "=" + formatShape(shape));
  for (const auto& [name, tensor] : import.constants) add("--const", name + "=...");
  for (const auto& [output, input] : import.state) {
    add("--state", fmt::format("{}={}", output, input));
  }
  for (const auto& [ports, dtype] : import.portTypes) {
    add("--io-type", fmt::format("{}={}", ports, wordFor(dtype, kPortTypes)));
  }
  for (const std::string& name : import.outputs) add("--output", name);
  for (const std::string& pattern : import.keptInFp32) add("--keep-fp32", pattern);
  for (const std::string& condition : options.assumptions) add("--assume", condition);
  for (const NamedValues& variant : options.variants) {
    std::vector<std::string> values;
    for (const auto& [name, value] : variant) values.push_back(fmt::format("{}={}", name, value));
    add("--tune-for", fmt::to_string(fmt::join(values, ",")));
  }
}

Flags flagsOf(const CompileOptions& options, const Target& target) {
  Flags flags = {fmt::format("--target {}", targetName(target)), "--arch " + archName(target)};
  addFlagsOfEntry(options, flags);
  if (options.precision != Precision::Model) {
    flags.push_back(fmt::format("--precision {}", wordFor(options.precision, kPrecisions)));
  }
  if (options.memoryLimit) flags.push_back(fmt::format("--memory-limit {}B", *options.memoryLimit));
  if (options.externalWeights) flags.emplace_back("--weights external");
  if (options.offersToCudnn) flags.emplace_back("--cudnn");
  for (const CompileOptions& entry : options.entries) {
    flags.push_back("--entry " + entry.entry);
    addFlagsOfEntry(entry, flags);
  }
  return flags;
}

std::string listLaunches(const Entry& entry) {
  std::string text = fmt::format("\n{:>10}  kernel: nodes\n", "alive");
  const std::vector<int64_t> live = liveBytesOf(entry.plan);
  std::vector<std::string> within;
  for (const LaunchSite& site : launchSitesOf(entry.plan)) {
    std::vector<std::string> now = site.within;
    if (site.variant) now.insert(now.begin(), fmt::format("variant {}", *site.variant + 1));
    for (size_t depth = std::ranges::mismatch(now, within).in1 - now.begin(); depth < now.size();
         ++depth) {
      text += fmt::format("{:{}}{}\n", "", 12 + 2 * depth, now[depth]);
    }
    within = std::move(now);
    text += fmt::format("{:>10}  {:{}}{}: {}\n", formatBytes(live[site.step]), "",
                        2 * within.size(), entry.calls[site.step].symbol,
                        describeNodes(std::get<Launch>(entry.plan.steps[site.step]).group));
  }
  return text;
}

}  // namespace

std::string describeLibrary(const Library& library, const EntrySummaries& entrySummaries,
                            const CompileOptions& options) {
  std::string launches;
  for (size_t i = 0; const Entry& entry : library.entries) {
    if (library.entries.size() > 1) launches += "\n" + labelled("entry", entry.name);
    launches += entrySummaries[i++].work + listLaunches(entry);
  }
  std::string tools = "saliconc " SALICON_VERSION;
  if (std::holds_alternative<CudaTarget>(library.target)) {
    tools += " and CUDA " + formatCudaVersion(library.toolchain.cudaVersion);
  }
  return labelled("built by", tools) +
         labelled("with", fmt::to_string(fmt::join(flagsOf(options, library.target), " "))) +
         labelled("target",
                  fmt::format("{} {}", targetName(library.target), archName(library.target))) +
         describeContents(library, entrySummaries) + launches;
}

}  // namespace salicon
