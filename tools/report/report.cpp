#include "tools/report/report.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "backend/cuda/tile_cost.h"
#include "backend/package/ports.h"
#include "ir/plan/work.h"
#include "ir/support/error.h"
#include "passes/bufferize/usage.h"
#include "tools/report/launch_sites.h"

namespace salicon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "report_page.inc"
    ;

const char* nameOf(Schedule schedule) {
  switch (schedule) {
    case Schedule::General:
      return "general";
    case Schedule::VectorTiles:
      return "vector_tiles";
    case Schedule::RegisterTiles:
      return "register_tiles";
    case Schedule::TensorCores:
      return "tensor_cores";
  }
  internalError("unknown schedule");
}

const char* nameOf(Region region) {
  switch (region) {
    case Region::Input:
      return "input";
    case Region::Output:
      return "output";
    case Region::Weights:
      return "weights";
    case Region::Arena:
      return "arena";
    case Region::State:
      return "state";
    case Region::Variables:
      return "variables";
  }
  internalError("unknown region");
}

/// A number, or the expression as text if it depends on dimensions.
Json toJson(Expr expr) { return expr.isConstant() ? Json(expr.value()) : Json(toString(expr)); }

Json toJson(const Tile& tile) { return Json::array({tile.m, tile.n, tile.k}); }

Json describeTensor(const std::string& name, const TensorType& type) {
  Json tensor;
  tensor["name"] = name;
  tensor["type"] = std::string(toString(type.dtype));
  tensor["shape"] = Json::array();
  for (const Expr extent : type.shape) tensor["shape"].push_back(toJson(extent));
  return tensor;
}

void describeConfig(const KernelConfig& config, const Target& target, Json& kernel) {
  kernel["schedule"] = nameOf(config.schedule);
  kernel["block_tile"] = toJson(config.block);
  kernel["register_tile"] = toJson(config.registers);
  if (!std::holds_alternative<CudaTarget>(target) || config.schedule == Schedule::General) return;
  kernel["stages"] = config.stages;
  kernel["splits"] = config.splits;
}

void describeAnchor(Value anchor, const Target& target, Json& kernel) {
  const auto* gpu = std::get_if<CudaTarget>(&target);
  if (const Contract* contract = anchor->as<Contract>()) {
    describeConfig(contract->config, target, kernel);
    if (gpu && contract->config.schedule != Schedule::General) {
      kernel["estimated_cycles"] = std::llround(cuda::estimateCycles(anchor, *gpu));
    }
  } else if (const auto* attention = anchor->asComposite<Attention>(); attention && gpu) {
    describeConfig(attention->config, target, kernel["attention"]);
  }
}

Json describeKernel(const Entry& entry, const LaunchSite& site, const Target& target) {
  const auto& step = std::get<Launch>(entry.plan.steps[site.step]);
  const KernelCall& call = entry.calls[site.step];
  Json kernel;
  kernel["name"] = call.symbol;
  kernel["nodes"] = Json::array();
  for (const Origin& origin : originsOf(step.group)) {
    kernel["nodes"].push_back({{"op", origin.op}, {"name", origin.name}});
  }
  if (site.variant) kernel["variant"] = *site.variant;
  if (!site.within.empty()) kernel["within"] = site.within;
  kernel["tasks"] = toJson(call.tasks);
  kernel["threads"] = call.threads;
  kernel["flops"] = flopsOf(step.group).bounds().max;
  for (const Placement& place : step.arguments) kernel["buffers"].push_back(place.buffer);
  if (step.group.anchor) describeAnchor(step.group.anchor, target, kernel);
  return kernel;
}

Json describeBuffer(const Buffer& buffer, const std::vector<LaunchSite>& sites) {
  Json description = describeTensor(buffer.name, buffer.type);
  description["region"] = nameOf(buffer.region);
  description["offset"] = buffer.offset;
  description["bytes"] = buffer.bytes;
  if (buffer.region == Region::Arena) {
    description["first_kernel"] =
        std::ranges::lower_bound(sites, buffer.firstStep, {}, &LaunchSite::step) - sites.begin();
    description["last_kernel"] =
        std::ranges::upper_bound(sites, buffer.lastStep, {}, &LaunchSite::step) - sites.begin() - 1;
  }
  return description;
}

void describeEntry(const Entry& entry, const EntrySummary& entrySummary, const Target& target,
                   Json& report) {
  const Plan& plan = entry.plan;
  report["caller_bytes"] = portBytes(plan);
  report["trades"] = entrySummary.trades;

  report["dimensions"] = Json::object();
  for (const char* list : {"variants", "inputs", "outputs", "kernels", "buffers"})
    report[list] = Json::array();
  for (const Expr dimension : plan.graph.dimensions()) {
    const auto [least, most] = dimension.bounds();
    report["dimensions"][dimension.name()] = {{"min", least}, {"max", most}};
  }
  for (const Variant& variant : entrySummary.variants) {
    Json& values = report["variants"].emplace_back();
    for (const auto& [dimension, value] : variant) values[dimension.name()] = value;
  }
  for (const Port& port : plan.ports) {
    report[port.isInput ? "inputs" : "outputs"].push_back(describeTensor(port.name, port.type));
  }
  const std::vector<LaunchSite> sites = launchSitesOf(plan);
  const std::vector<int64_t> live = liveBytesOf(plan);
  for (const LaunchSite& site : sites) {
    report["kernels"].emplace_back(describeKernel(entry, site, target))["live_bytes"] =
        live[site.step];
  }
  for (const Buffer& buffer : plan.buffers) {
    report["buffers"].push_back(describeBuffer(buffer, sites));
  }
}

}  // namespace

std::string generateReport(const Library& library, const EntrySummaries& entrySummaries) {
  const Plan& plan = library.plan();
  Json report;
  report["name"] = library.prefix();
  report["target"] = std::string(targetName(library.target));
  report["arch"] = archName(library.target);

  report["weights_bytes"] = plan.weightsBytes;
  report["variables_bytes"] = plan.variablesBytes;
  report["arena_bytes"] = plan.arenaBytes;
  report["arena_lower_bound_bytes"] = plan.arenaLowerBoundBytes;
  report["state_bytes"] = plan.stateBytes;
  report["staging_bytes"] = library.stagingBytes();
  report["thread_scratch_bytes"] = library.code.scratchBytes;
  report["total_bytes"] = totalBytes(library);
  report["context_bytes"] = totalBytes(library) - plan.weightsBytes - plan.variablesBytes;
  report["host_bytes"] =
      plan.initialBytes +
      (std::holds_alternative<CudaTarget>(library.target) ? plan.weightsBytes : 0);
  if (const auto limit = entrySummaries.front().memoryLimit) report["memory_limit_bytes"] = *limit;
  describeEntry(library.entries.front(), entrySummaries.front(), library.target, report);
  for (size_t i = 1; i < library.entries.size(); ++i) {
    describeEntry(library.entries[i], entrySummaries[i], library.target,
                  report["entries"][library.entries[i].name]);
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
