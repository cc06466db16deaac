#include "backend/backend.h"

#include <fmt/format.h>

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
      kernels.push_back({symbolFor(kernels.size(), originsOf(launch.group)), std::move(kernel)});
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
      if (!launch) continue;
      for (const KernelCandidate& candidate : launch->kernels)
        calls.push_back(callFor(entry, *launch, candidate));
    }
  }
  std::visit([&](const auto& machine) { emit(kernels, machine, code); }, target);
  return code;
}

}  // namespace salicon
