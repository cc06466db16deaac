#include "backend/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "backend/common/kernel_comment.h"
#include "backend/common/loop_counters.h"
#include "backend/common/sequence_grid.h"
#include "backend/cpu/cpu.h"
#include "backend/cpu/llvm/emit.h"
#include "backend/cuda/cuda.h"
#include "backend/cuda/cudnn/match.h"
#include "backend/cuda/emit/emit.h"
#include "backend/cuda/narrow_math.h"
#include "backend/plugin/adapter.h"
#include "backend/toolchain/c_text.h"
#include "ir/plan/custom_launch.h"

namespace salicon {
namespace {

/// "kernel3_Conv_Add_Relu", so that profilers and disassemblers say what a kernel is.
std::string symbolFor(size_t index, const Group& group, const Target& target) {
  constexpr size_t kLongest = 48;
  std::string symbol = fmt::format("kernel{}", index);
  for (const Origin& origin : originsOf(group)) {
    if (symbol.size() + origin.op.size() >= kLongest) break;
    symbol += '_';
    for (char letter : origin.op) {
      if (std::isalnum(static_cast<unsigned char>(letter)) != 0) symbol += letter;
    }
  }
  const auto* cpu = std::get_if<CpuTarget>(&target);
  return cpu && !cpu->fleet.empty() ? symbol + "_" + identifierPart(cpu->arch) : symbol;
}

/// Gives each launch of a custom operator its kernel. Those are numbered from `index` on.
void addPluginKernels(const Plan& plan, const Target& target, size_t index, Code& code) {
  std::map<std::string, std::string> symbolByText;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const auto* launch = std::get_if<Launch>(&plan.steps[step]);
    if (!launch || !customIn(launch->group)) continue;
    const PluginFile& file = customIn(launch->group)->file;
    auto plugin = std::ranges::find(code.plugins, file, &PluginCode::file);
    if (plugin == code.plugins.end()) plugin = code.plugins.insert(plugin, {file});

    auto [call, head, rest] = adapterFor(plan, *launch, target);
    std::string& symbol = symbolByText[fmt::format("{}{}{}", file.path, head, rest)];
    if (symbol.empty()) {
      symbol = plugin->symbols.emplace_back(symbolFor(index++, launch->group, target));
      plugin->source +=
          fmt::format("\n{}{}{}{}", kernelComment(plan, *launch, "plugin"), head, symbol, rest);
    }
    call.symbol = symbol;
    call.part = code.parts + static_cast<int>(plugin - code.plugins.begin());
    code.calls[step].push_back(std::move(call));
  }
}

}  // namespace

TargetHooks hooksFor(const Target& target, bool callsCudnn) {
  TargetHooks hooks = std::visit([](const auto& machine) { return targetHooks(machine); }, target);
  if (callsCudnn) hooks.externalCall = cuda::matchConvolution;
  return hooks;
}

Code generateCode(const Plan& plan, const Target& target) {
  Code code;
  std::vector<NamedKernel> kernels;
  std::map<std::string, size_t> indexByText;
  const auto callFor = [&](const EntryPlan& entry, const Launch& launch,
                           const KernelCandidate& candidate) -> KernelCall {
    Lowering lowering(plan, launch);
    const std::vector<kernel::ArrayId> counters = declareCounters(lowering.b, launch);
    const kernel::ArrayId table =
        launch.isPerSequence ? lowering.b.addBuffer("sequences", DType::I64) : -1;
    if (elementCount(launch.group.results[0]->shape()) != 0) {
      std::visit([&](const auto& machine) { lower(lowering, candidate, machine); }, target);
    }
    kernel::Kernel kernel = std::move(lowering.b).finish();
    if (std::holds_alternative<CudaTarget>(target)) cuda::shortenNarrowMath(kernel);
    if (launch.isPerSequence) repeatForEachSequence(kernel, table, plan, entry, launch);
    const std::vector<Expr> dimensions = dimensionsOf(kernel);
    readCounters(kernel, launch, counters);
    const auto [found, isNew] = indexByText.try_emplace(kernel::toString(kernel), kernels.size());
    if (isNew)
      kernels.push_back({symbolFor(kernels.size(), launch.group, target), std::move(kernel)});
    NamedKernel& named = kernels[found->second];
    named.comment += kernelComment(plan, launch, toString(candidate));
    return {.symbol = named.symbol,
            .tasks = named.kernel.tasks,
            .threads = named.kernel.threads,
            .dimensions = dimensions,
            .tensorMaps = named.kernel.tensorMaps,
            .persistentBlocks = named.kernel.persistentBlocks,
            .clusterBlocks = named.kernel.clusterBlocks};
  };
  for (const EntryPlan& entry : plan.entries) {
    for (const Step& step : plan.stepsOf(entry)) {
      std::vector<KernelCall>& calls = code.calls.emplace_back();
      const auto* launch = std::get_if<Launch>(&step);
      if (!launch || customIn(launch->group)) continue;
      for (const KernelCandidate& candidate : launch->kernels)
        calls.push_back(callFor(entry, *launch, candidate));
    }
  }
  std::visit([&](const auto& machine) { emit(kernels, machine, code); }, target);
  addPluginKernels(plan, target, kernels.size(), code);
  return code;
}

}  // namespace salicon
