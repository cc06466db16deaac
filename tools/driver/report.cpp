#include "tools/driver/report.h"

#include <nlohmann/json.hpp>

#include "backend/link/ports.h"
#include "ir/error.h"
#include "tools/driver/summary.h"

namespace salicon {
namespace {

using Json = nlohmann::ordered_json;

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
  }
  internalError("unknown region");
}

/// A number, or the expression as text if it depends on dimensions.
Json toJson(Expr expr) { return expr.isConstant() ? Json(expr.value()) : Json(toString(expr)); }

Json toJson(const Tile& tile) { return Json::array({tile.rows, tile.columns, tile.depth}); }

Json describeTensor(const std::string& name, const TensorType& type) {
  Json tensor;
  tensor["name"] = name;
  tensor["type"] = std::string(toString(type.dtype));
  tensor["shape"] = Json::array();
  for (const Expr extent : type.shape) tensor["shape"].push_back(toJson(extent));
  return tensor;
}

Json describeKernel(const Launch& step, const KernelCall& call) {
  Json kernel;
  kernel["name"] = call.symbol;
  kernel["nodes"] = Json::array();
  for (const Origin& origin : originsOf(step.group)) {
    kernel["nodes"].push_back({{"op", origin.op}, {"name", origin.name}});
  }
  kernel["tasks"] = toJson(call.tasks);
  kernel["threads"] = call.threads;
  for (const Placement& place : step.arguments) kernel["buffers"].push_back(place.buffer);
  if (const Contract* contract = step.group.anchor ? step.group.anchor->as<Contract>() : nullptr) {
    kernel["schedule"] = nameOf(contract->choice.schedule);
    kernel["block_tile"] = toJson(contract->choice.block);
    kernel["register_tile"] = toJson(contract->choice.registers);
  }
  return kernel;
}

Json describeBuffer(const Buffer& buffer) {
  Json description = describeTensor(buffer.name, buffer.type);
  description["region"] = nameOf(buffer.region);
  description["offset"] = buffer.offset;
  description["bytes"] = buffer.bytes;
  if (buffer.region == Region::Arena) {
    description["first_kernel"] = buffer.firstStep;
    description["last_kernel"] = buffer.lastStep;
  }
  return description;
}

}  // namespace

std::string generateReport(const Library& library) {
  const Plan& plan = library.plan;
  Json report;
  report["name"] = library.prefix();
  report["target"] = std::string(targetName(library.target));
  report["arch"] = archName(library.target);

  report["weights_bytes"] = plan.weightsBytes;
  report["arena_bytes"] = plan.arenaBytes;
  report["arena_lower_bound_bytes"] = plan.arenaLowerBoundBytes;
  report["staging_bytes"] = library.stagingBytes();
  report["total_bytes"] = totalBytes(library);
  report["context_bytes"] = plan.arenaBytes + library.stagingBytes();
  report["host_bytes"] = std::holds_alternative<CudaTarget>(library.target) ? plan.weightsBytes : 0;
  report["caller_bytes"] = portBytes(plan.graph);

  report["dimensions"] = Json::object();
  for (const char* list : {"inputs", "outputs", "kernels", "buffers"}) report[list] = Json::array();
  for (const Expr dimension : plan.graph.dimensions()) {
    const auto [least, most] = dimension.bounds();
    report["dimensions"][dimension.name()] = {{"min", least}, {"max", most}};
  }
  for (const Port& port : portsOf(plan.graph)) {
    report[port.isInput ? "inputs" : "outputs"].push_back(describeTensor(port.name, port.type));
  }
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    if (const auto* launch = std::get_if<Launch>(&plan.steps[index])) {
      report["kernels"].push_back(describeKernel(*launch, library.code.calls[index]));
    }
  }
  for (const Buffer& buffer : plan.buffers) report["buffers"].push_back(describeBuffer(buffer));
  // A model's names need not be UTF-8.
  return report.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace salicon
