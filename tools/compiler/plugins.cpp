#include "tools/compiler/plugins.h"

#include <algorithm>

#include "backend/toolchain/plugins.h"
#include "tools/options/usage_error.h"

namespace salicon {

void addPlugins(std::vector<std::filesystem::path> files, CompileOptions& options) {
  const auto isC = [](const std::filesystem::path& file) { return file.extension() == ".c"; };
  for (const std::filesystem::path& file : files) {
    if (!isC(file) && file.extension() != ".cu")
      refuseUsage("--plugin names a .c or a .cu file, not '{}'", file.string());
  }
  const auto cuda = std::ranges::stable_partition(files, isC);
  Target target = chooseTarget(options.target).targets.front();
  // With no C at all, a model can still be inspected. Compiling it is refused later.
  if (cuda.size() == files.size() && std::holds_alternative<CpuTarget>(target))
    target = CudaTarget{};
  if (std::holds_alternative<CpuTarget>(target)) files.erase(cuda.begin(), cuda.end());

  const Toolchain toolchain = findToolchain(target, options.target.nvcc);
  for (const std::filesystem::path& file : files) {
    const Plugin plugin = readPlugin(file, toolchain);
    for (EntryOptions& entry : options.entries) entry.import.plugins.push_back(plugin);
  }
}

}  // namespace salicon
