#include "tools/options/targets.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "backend/cuda/tile/gpus.h"
#include "backend/package/library.h"
#include "backend/toolchain/toolchain.h"
#include "tools/options/local_gpu.h"
#include "tools/options/usage_error.h"

extern "C" {
#include "runtime/cpu/processor.h"
}

namespace salicon {
namespace {

struct CpuRow {
  std::string_view arch;
  std::string_view triple;
  std::string_view cpu;
  int vectorBytes;
  int vectorRegisters;
  int cacheKibibytes;
  std::string_view machines;
};

constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu";
constexpr std::string_view kArm = "aarch64-unknown-linux-gnu";

constexpr std::array<CpuRow, 4> kCpus = {{
    {"x86-64-v2", kX86, "x86-64-v2", 16, 16, 256, "x86-64 with SSE4.2"},
    {"x86-64-v3", kX86, "x86-64-v3", 32, 16, 256, "x86-64 with AVX2 and FMA"},
    {"x86-64-v4", kX86, "x86-64-v4", 64, 32, 1024, "x86-64 with AVX-512"},
    {"aarch64", kArm, "generic", 16, 32, 512, "any 64-bit Arm processor"},
}};

/// Instructions for dot products, which `--arch` adds to a base as "x86-64-v4+vnni+bf16".
struct ExtensionRow {
  std::string_view base;
  std::string_view suffix;
  std::string_view feature;
  bool CpuTarget::* gives;
};

constexpr std::array<ExtensionRow, 5> kExtensions = {{
    {"x86-64-v3", "+vnni", "+avxvnni", &CpuTarget::dotsBytes},
    {"x86-64-v4", "+vnni", "+avx512vnni", &CpuTarget::dotsBytes},
    {"x86-64-v4", "+bf16", "+avx512bf16", &CpuTarget::dotsBF16},
    {"aarch64", "+i8mm", "+i8mm", &CpuTarget::dotsBytes},
    {"aarch64", "+bf16", "+bf16", &CpuTarget::dotsBF16},
}};

constexpr int kDefaultCapability = 80;
/// The one architecture whose own instructions the templates use.
constexpr int kHopper = 90;
constexpr std::string_view kHopperOnly = "sm_90a";

std::string gpuArchName(int capability) { return fmt::format("sm_{}", capability); }

bool isGpuArch(std::string_view arch) { return arch.starts_with("sm_"); }

[[noreturn]] void refuseArch(std::string_view arch) {
  std::string gpus;
  for (const cuda::Gpu& row : cuda::knownGpus()) {
    gpus += " " + gpuArchName(row.capability);
    if (row.capability == kHopper) gpus += fmt::format(" {}", kHopperOnly);
  }
  std::string cpus;
  for (const CpuRow& row : kCpus) {
    cpus += fmt::format(" {}", row.arch);
    for (const ExtensionRow& extension : kExtensions) {
      if (extension.base == row.arch) cpus += fmt::format("[{}]", extension.suffix);
    }
  }
  refuseUsage("--arch {} is not an architecture\n  for cuda: native{}\n  for cpu: native{}", arch,
              gpus, cpus);
}

const CpuRow& cpuRow(std::string_view arch) {
  const auto* row = std::ranges::find(kCpus, arch.substr(0, arch.find('+')), &CpuRow::arch);
  if (row == kCpus.end()) refuseArch(arch);
  return *row;
}

const cuda::Gpu& gpuRow(std::string_view arch) {
  const auto row = std::ranges::find(
      cuda::knownGpus(), arch, [](const cuda::Gpu& gpu) { return gpuArchName(gpu.capability); });
  if (row == cuda::knownGpus().end()) refuseArch(arch);
  return *row;
}

CpuTarget cpuTarget(std::string_view arch) {
  const CpuRow& row = cpuRow(arch);
  CpuTarget target{.arch = std::string(row.arch),
                   .triple = std::string(row.triple),
                   .cpu = std::string(row.cpu),
                   .vectorBytes = row.vectorBytes,
                   .vectorRegisters = row.vectorRegisters,
                   .cacheBytes = int64_t{row.cacheKibibytes} << 10};
  for (const ExtensionRow& extension : kExtensions) {
    if (extension.base != row.arch || arch.find(extension.suffix) == std::string_view::npos)
      continue;
    target.arch += extension.suffix;
    target.features += fmt::format("{}{}", target.features.empty() ? "" : ",", extension.feature);
    target.*extension.gives = true;
  }
  if (target.arch.size() != arch.size()) refuseArch(arch);
  return target;
}

CpuTarget nativeCpu() {
  const int level = x86Level();
  if (level == 1)
    throw Error(ErrorCode::UnsupportedMachine, "this processor is older than x86-64-v2")
        .withOption({"arch", "ARCH"}, "for another processor");
  const std::string base = level == 0 ? "aarch64" : fmt::format("x86-64-v{}", level);
  std::string arch = base;
  for (const ExtensionRow& extension : kExtensions) {
    const std::string extended = arch + std::string(extension.suffix);
    if (extension.base == base && hasExtensionsOf(extended.c_str())) arch = extended;
  }
  return cpuTarget(arch);
}

bool isUsable(const std::optional<LocalGpu>& gpu) {
  return gpu && gpu->capability >= cuda::knownGpus().front().capability;
}

/// A GPU that the table lacks takes the architecture before it, whose code it can load.
ChosenTarget nativeGpu(const LocalGpu& gpu) {
  int capability = 0;
  for (const cuda::Gpu& row : cuda::knownGpus()) {
    if (row.capability <= gpu.capability) capability = row.capability;
  }
  return {{CudaTarget{{capability}, gpu.multiprocessors}}, "this machine's " + gpu.name};
}

ChosenTarget chooseCpu(const std::vector<std::string>& archs) {
  if (archs.empty() || archs == std::vector<std::string>{"native"})
    return {{nativeCpu()}, "this machine's processor"};
  // From the plainest to the best: by the base, and then by the extensions.
  std::map<std::tuple<std::string, bool, bool>, CpuTarget> ranked;
  for (const std::string& arch : archs) {
    if (isGpuArch(arch)) refuseUsage("--arch {} is not for --target cpu", arch);
    const CpuTarget each = arch == "native" ? nativeCpu() : cpuTarget(arch);
    if (!ranked.empty() && ranked.begin()->second.triple != each.triple) {
      refuseUsage("a library is for x86-64 or for Arm, and --arch names both {} and {}",
                  ranked.begin()->second.arch, each.arch);
    }
    ranked.try_emplace({each.cpu, each.dotsBytes, each.dotsBF16}, each);
  }
  std::vector<CpuTarget> fleet;
  std::ranges::copy(ranked | std::views::values, std::back_inserter(fleet));
  std::vector<Target> targets;
  for (CpuTarget each : fleet) {
    if (fleet.size() > 1) each.fleet = fleet;
    targets.emplace_back(std::move(each));
  }
  return {targets, "as --arch says"};
}

std::vector<Target> gpuTargets(const std::vector<std::string>& archs) {
  // Each capability, and whether it is specific.
  std::set<std::pair<int, bool>> wanted;
  for (const std::string& arch : archs) {
    if (!isGpuArch(arch)) refuseUsage("--arch {} cannot be part of a CUDA library's list", arch);
    wanted.emplace(arch == kHopperOnly ? kHopper : gpuRow(arch).capability, arch == kHopperOnly);
  }
  std::vector<Target> targets;
  for (auto each = wanted.begin(); each != wanted.end(); ++each) {
    const auto [capability, isSpecific] = *each;
    CudaTarget target{{capability}, gpuRow(gpuArchName(capability)).multiprocessors, isSpecific};
    const auto next =
        std::find_if(std::next(each), wanted.end(), [](auto it) { return !it.second; });
    if (next != wanted.end()) target.nextArch = next->first;
    targets.emplace_back(target);
  }
  return targets;
}

ChosenTarget chooseCuda(const std::vector<std::string>& archs) {
  if (archs.empty() || archs == std::vector<std::string>{"native"}) {
    const std::optional<LocalGpu> gpu = findLocalGpu();
    if (isUsable(gpu)) return nativeGpu(*gpu);
    if (!archs.empty()) {
      throw Error(ErrorCode::UnsupportedMachine,
                  "--arch native needs a GPU of sm_75 or later, and none was found")
          .withOption({"arch", "sm_80"});
    }
    return {gpuTargets({gpuArchName(kDefaultCapability)}), "the default, as no GPU was found"};
  }
  return {gpuTargets(archs), "as --arch says"};
}

/// This machine's GPU says nothing of another's.
ChosenTarget chooseCudaBeside(const std::string& host, const TargetRequest& request) {
  if (host != "aarch64" && host != "x86-64")
    refuseUsage("--host is aarch64 or x86-64, not '{}'", host);
  if (request.target == "cpu") {
    throw Error(ErrorCode::Usage, "--host is for CUDA, and the target is the CPU")
        .withOption({"arch", host == "aarch64" ? host : "x86-64-v3"});
  }
  ChosenTarget chosen =
      request.archs.empty()
          ? ChosenTarget{gpuTargets({gpuArchName(kDefaultCapability)}), "the default"}
          : chooseCuda(request.archs);
  for (Target& each : chosen.targets)
    std::get<CudaTarget>(each).host = host == "aarch64" ? host : "x86_64";
  return chosen;
}

ChosenTarget chooseForThisMachine(const std::string& givenNvcc) {
  const std::optional<LocalGpu> gpu = findLocalGpu();
  if (isUsable(gpu) && findNvcc(givenNvcc)) return nativeGpu(*gpu);
  const std::string_view lack = !gpu             ? "no GPU was found"
                                : !isUsable(gpu) ? "its GPU is older than sm_75"
                                                 : "its GPU needs nvcc, which was not found";
  return {{nativeCpu()}, fmt::format("this machine's processor, as {}", lack)};
}

/// The first driver of each major version of CUDA.
std::string driverFor(int cudaVersion) {
  const int major = cudaVersion / 1000;
  if (major == 12) return "driver 525 or later";
  if (major == 13) return "driver 580 or later";
  return fmt::format("a driver for CUDA {}", major);
}

}  // namespace

ChosenTarget chooseTarget(const TargetRequest& request) {
  if (request.target != "auto" && request.target != "cuda" && request.target != "cpu")
    refuseUsage("--target is auto, cuda or cpu, not '{}'", request.target);
  if (!request.host.empty()) return chooseCudaBeside(request.host, request);
  if (request.target == "cpu") return chooseCpu(request.archs);
  if (request.target == "cuda") return chooseCuda(request.archs);
  if (std::ranges::any_of(request.archs, isGpuArch)) return chooseCuda(request.archs);
  return request.archs.empty() ? chooseForThisMachine(request.nvcc) : chooseCpu(request.archs);
}

const Target& targetOfThisProcessor(std::span<const Target> targets) {
  const std::string base = nativeCpu().cpu;
  for (const Target& target : targets | std::views::reverse) {
    const auto& cpu = std::get<CpuTarget>(target);
    if (cpu.cpu <= base && hasExtensionsOf(cpu.arch.c_str())) return target;
  }
  return targets.front();
}

Reach reachOf(std::span<const Target> targets, int cudaVersion) {
  if (const auto* cpu = std::get_if<CpuTarget>(&targets.front())) {
    const CpuRow& row = cpuRow(cpu->arch);
    const std::string extensions = cpu->arch.substr(row.arch.size());
    std::string plainer;
    for (const CpuRow& each : kCpus) {
      const bool isPlainer = each.arch < row.arch || (&each == &row && !extensions.empty());
      if (each.triple == row.triple && isPlainer) plainer += fmt::format("{},", each.arch);
    }
    return {fmt::format("Linux on {}{}", row.machines,
                        extensions.empty() ? "" : ", if it has the extensions " + extensions),
            plainer.empty() ? "" : fmt::format("--arch {}{}", plainer, archName(targets))};
  }
  const auto gpuOf = [&](size_t index) { return std::get<CudaTarget>(targets[index]); };
  const int first = gpuOf(0).archs.front();
  const std::string gpus =
      !gpuOf(0).isArchSpecific ? fmt::format("from sm_{} on", first)
      : targets.size() == 1    ? fmt::format("of sm_{} only", first)
                            : fmt::format("of sm_{} and from sm_{} on", first, gpuOf(1).archs[0]);
  Reach reach = {fmt::format("NVIDIA GPUs {}, with {}", gpus, driverFor(cudaVersion))};
  if (!gpuOf(0).host.empty()) reach.machines += ", on " + gpuOf(0).host;
  if (const int oldest = cuda::knownGpus().front().capability; first > oldest) {
    reach.widening = fmt::format("--arch {},{}", gpuArchName(oldest), archName(targets));
  }
  return reach;
}

}  // namespace salicon
