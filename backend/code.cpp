#include "backend/code.h"

#include <fmt/format.h>

#include <cctype>
#include <map>

#include "backend/common/kernel_comment.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "ir/graph/text/syntax.h"

namespace salicon {
namespace {

/// "kernel3_Conv_Add_Relu", so that profilers and disassemblers say what a kernel is.
std::string symbolFor(size_t index, const std::vector<Origin>& origins) {
  constexpr size_t kLongest = 48;
  std::string symbol = fmt::format("kernel{}", index);
  for (const Origin& origin : origins) {
    if (symbol.size() + origin.op.size() >= kLongest) break;
    symbol += '_';
    for (char letter : origin.op) {
      if (std::isalnum(static_cast<unsigned char>(letter)) != 0) symbol += letter;
    }
  }
  return symbol;
}

/// "tensor_cores 128x128x32, 3 stages", or nothing for a group that has no tiles.
std::string describeConfig(const Group& group) {
  if (!group.anchor) return "";
  KernelConfig config;
  if (const auto* contract = group.anchor->as<Contract>()) config = contract->config;
  if (const auto* attention = group.anchor->asComposite<Attention>()) config = attention->config;
  if (config.schedule == Schedule::General) return "";
  std::string description =
      fmt::format("{} {}x{}x{}", text::kScheduleNames[static_cast<size_t>(config.schedule)],
                  config.block.m, config.block.n, config.block.k);
  if (config.stages > 1) description += fmt::format(", {} stages", config.stages);
  if (config.splits > 1) description += fmt::format(", {} splits", config.splits);
  return description;
}

}  // namespace

TargetHooks hooksFor(const Target& target) {
  return std::visit([](const auto& machine) { return targetHooks(machine); }, target);
}

Code generateCode(std::span<const Plan> plans, const Target& target) {
  Code code;
  std::vector<NamedKernel> kernels;
  std::map<std::string, size_t> indexByText;
  const auto callFor = [&](const Plan& plan, const Step& step) -> KernelCall {
    const auto* launch = std::get_if<Launch>(&step);
    if (!launch) return {};
    Lowering lowering(plan, *launch);
    if (elementCount(launch->group.results[0]->shape()) != 0) {
      std::visit([&](const auto& machine) { lower(lowering, machine); }, target);
    }
    kernel::Kernel kernel = std::move(lowering.b).finish();
    const auto [found, isNew] = indexByText.try_emplace(kernel::toString(kernel), kernels.size());
    if (isNew)
      kernels.push_back({symbolFor(kernels.size(), originsOf(launch->group)), std::move(kernel)});
    NamedKernel& named = kernels[found->second];
    named.comment += kernelComment(plan, *launch, describeConfig(launch->group));
    return {named.symbol, named.kernel.tasks, named.kernel.threads, dimensionsOf(named.kernel)};
  };
  for (const Plan& plan : plans) {
    for (const Step& step : plan.steps) code.calls.push_back(callFor(plan, step));
  }
  std::visit([&](const auto& machine) { emit(kernels, machine, code); }, target);
  return code;
}

}  // namespace salicon
