#include "tools/report/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backend/package/ports.h"
#include "backend/package/weights.h"
#include "ir/graph/parameters.h"
#include "ir/plan/work.h"
#include "passes/bufferize/usage.h"
#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "report_page.inc"
    ;

/// A number, or the expression as text if it depends on dimensions.
Json toJson(Expr expr) { return expr.isConstant() ? Json(expr.value()) : Json(toString(expr)); }

Json describeTensor(const std::string& name, const TensorType& type) {
  Json tensor;
  tensor["name"] = name;
  tensor["type"] = std::string(toString(type.dtype));
  tensor["shape"] = Json::array();
  for (const Expr extent : type.shape) tensor["shape"].push_back(toJson(extent));
  return tensor;
}

/// A setting of one integer is a number, and any other a list.
Json toJson(const Config& config) {
  Json settings = Json::object();
  for (const auto& [name, values] : config.settings) {
    settings[name] = values.size() == 1 ? Json(values[0]) : Json(values);
  }
  return settings;
}

Json describeKernel(const KernelCandidate& candidate, const KernelCall& call) {
  Json kernel = {{"name", call.symbol},
                 {"template", candidate.kernelTemplate},
                 {"config", toJson(candidate.config)},
                 {"estimated_seconds", candidate.estimatedSeconds},
                 {"tasks", toJson(call.tasks)},
                 {"threads", call.threads}};
  if (call.persistentBlocks > 0) kernel["persistent_blocks"] = call.persistentBlocks;
  if (call.clusterBlocks > 1) kernel["cluster_blocks"] = call.clusterBlocks;
  return kernel;
}

/// `buffers` are the entry's.
Json describeLaunch(const TargetPlan& planned, const LaunchSite& site,
                    const std::vector<BufferId>& buffers) {
  const auto& step = std::get<Launch>(planned.plan.steps[site.step]);
  const std::vector<KernelCall>& calls = planned.code.calls[site.step];
  Json launch = describeKernel(step.kernels.back(), calls.back());
  launch["nodes"] = Json::array();
  for (const Origin& origin : originsOf(step.group)) {
    launch["nodes"].push_back({{"op", origin.op}, {"name", origin.name}});
  }
  if (site.variant) launch["variant"] = *site.variant;
  if (!site.within.empty()) launch["within"] = site.within;
  launch["flops"] = flopsOf(step.group).bounds().max;
  for (const Placement& place : step.arguments) {
    launch["buffers"].push_back(std::ranges::lower_bound(buffers, place.buffer) - buffers.begin());
  }
  if (step.group.anchor && step.group.anchor->as<Contract>()) {
    launch["schedule"] = step.kernels.back().kernelTemplate;
    for (const char* tile : {"block_tile", "register_tile"}) {
      launch[tile] = launch["config"].value(tile, Json::array({1, 1, 1}));
    }
  }
  for (size_t i = 0; i + 1 < calls.size(); ++i) {
    launch["guarded"].emplace_back(describeKernel(step.kernels[i], calls[i]))["if"] =
        toString(step.kernels[i].guard);
  }
  if (step.external) launch["external_call"] = step.external->library;
  return launch;
}

Json describeBuffer(const Buffer& buffer, const std::vector<LaunchSite>& sites) {
  Json description = describeTensor(buffer.name, buffer.type);
  description["region"] = std::string(nameOf(buffer.region));
  description["offset"] = buffer.offset;
  description["bytes"] = buffer.bytes;
  if (buffer.constant) description["parameters"] = parametersOf(buffer.constant);
  if (buffer.region == Region::Arena) {
    description["first_kernel"] =
        std::ranges::lower_bound(sites, buffer.firstStep, {}, &LaunchSite::step) - sites.begin();
    description["last_kernel"] =
        std::ranges::upper_bound(sites, buffer.lastStep, {}, &LaunchSite::step) - sites.begin() - 1;
  }
  return description;
}

void describeEntry(const TargetPlan& planned, const EntryPlan& entry,
                   const EntrySummary& entrySummary, Json& report) {
  const Plan& plan = planned.plan;
  report["caller_bytes"] = portBytes(entry);
  report["trades"] = entrySummary.trades;

  report["dimensions"] = Json::object();
  for (const char* list : {"variants", "inputs", "outputs", "kernels", "buffers"})
    report[list] = Json::array();
  for (const Expr dimension : entry.graph().dimensions()) {
    const auto [least, most] = dimension.bounds();
    report["dimensions"][dimension.name()] = {{"min", least}, {"max", most}};
  }
  for (const VariantPlan& variant : entry.variants) {
    Json& values = report["variants"].emplace_back();
    for (const auto& [dimension, value] : variant.values) values[dimension.name()] = value;
  }
  for (const Port& port : entry.ports) {
    report[port.isInput ? "inputs" : "outputs"].push_back(describeTensor(port.name, port.type));
  }
  const std::vector<LaunchSite> sites = launchSitesOf(plan, entry);
  const std::vector<BufferId> buffers(entry.buffers.begin(), entry.buffers.end());
  const std::vector<int64_t> live = liveBytesOf(plan);
  for (const LaunchSite& site : sites) {
    report["kernels"].emplace_back(describeLaunch(planned, site, buffers))["live_bytes"] =
        live[site.step];
  }
  for (const BufferId id : buffers) {
    report["buffers"].push_back(describeBuffer(plan.buffers[id], sites));
  }
}

/// The memory that holds for each of the plans, and the kernels and buffers of the first.
void describePlans(std::span<const TargetPlan> plans, const EntrySummaries& entrySummaries,
                   Json& report) {
  const Memory memory = memoryOf(plans);
  int64_t lowerBound = 0;
  int64_t scratchBytes = 0;
  for (const TargetPlan& each : plans) {
    lowerBound = std::max(lowerBound, each.plan.arenaLowerBoundBytes);
    scratchBytes = std::max(scratchBytes, each.code.scratchBytes);
  }
  report["weights_bytes"] = memory.weights;
  report["variables_bytes"] = memory.variables;
  report["arena_bytes"] = memory.arena;
  report["arena_lower_bound_bytes"] = lowerBound;
  report["state_bytes"] = memory.state;
  report["staging_bytes"] = memory.staging;
  report["thread_scratch_bytes"] = scratchBytes;
  report["total_bytes"] = memory.total;
  report["context_bytes"] = memory.context;
  if (const auto limit = entrySummaries.front().memoryLimit) report["memory_limit_bytes"] = *limit;
  const std::vector<EntryPlan>& entries = plans.front().plan.entries;
  describeEntry(plans.front(), entries.front(), entrySummaries.front(), report);
  for (size_t i = 1; i < entries.size(); ++i) {
    describeEntry(plans.front(), entries[i], entrySummaries[i], report["entries"][entries[i].name]);
  }
}

}  // namespace

std::string generateReport(const Library& library, std::span<const EntrySummaries> entrySummaries) {
  Json report;
  report["name"] = library.prefix();
  report["target"] = std::string(targetName(library));
  report["arch"] = archName(library.targets());
  report["host_bytes"] =
      library.isCuda() ? blobBytes(library) : library.plans.front().plan.initialBytes;
  describePlans(library.plans, entrySummaries.front(), report);
  for (size_t i = 0; library.plans.size() > 1 && i < library.plans.size(); ++i) {
    Json& plan = report["plans"].emplace_back();
    plan["arch"] = archName(library.plans[i].target);
    describePlans(library.plans.subspan(i, 1), entrySummaries[i], plan);
  }
  // A model's names need not be UTF-8.
  return report.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

std::string generateReportPage(const std::string& json) {
  // The data stands in a script element, which a tensor's name must not be able to end.
  std::string data;
  for (const char letter : Json::parse(json).dump()) {
    data += letter == '<' ? "\\u003c" : std::string(1, letter);
  }
  constexpr std::string_view kPlace = "REPORT_JSON";
  return std::string(kPage).replace(kPage.find(kPlace), kPlace.size(), data);
}

}  // namespace salicon
