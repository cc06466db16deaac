#include "tools/driver/summary.h"

#include <fmt/core.h>

#include <set>

#include "backend/link/ports.h"
#include "tools/driver/targets.h"
#include "tools/driver/text.h"

namespace salicon {

int64_t totalBytes(const Library& library) {
  return library.plan.weightsBytes + library.plan.arenaBytes + library.stagingBytes();
}

size_t countDistinctKernels(const Code& code) {
  std::set<std::string_view> symbols;
  for (const KernelCall& call : code.calls) symbols.insert(call.symbol);
  return symbols.size();
}

std::string summarise(const Library& library, const std::string& reason) {
  std::string text =
      fmt::format("wrote {} and {}\n", library.path.string(), library.headerPath().string());
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:9}{}\n", label, value);
  };
  const Target& target = library.target;
  const Plan& plan = library.plan;

  line("target", fmt::format("{} {} ({})", targetName(target), archName(target), reason));
  const auto [machines, widening] = reachOf(target, library.toolchain.cudaVersion);
  line("runs on",
       widening.empty() ? machines : fmt::format("{} ({} widens that)", machines, widening));
  for (const Port& port : portsOf(plan.graph)) {
    line(port.isInput ? "input" : "output", fmt::format("{}: {}", port.name, describeType(port)));
  }
  line("kernels", fmt::format("{} in a run, {} distinct", library.code.calls.size(),
                              countDistinctKernels(library.code)));
  line("weights", formatBytes(plan.weightsBytes));
  line("arena", formatBytes(plan.arenaBytes));
  const bool isCuda = std::holds_alternative<CudaTarget>(target);
  line("total", formatBytes(totalBytes(library)) +
                    (isCuda ? " on the GPU, with room for the inputs and outputs" : ""));
  return text;
}

}  // namespace salicon
