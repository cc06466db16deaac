#include "backend/toolchain/fatbin.h"

#include <fmt/format.h>

#include <cstdlib>

#include "backend/toolchain/cache.h"
#include "backend/toolchain/files.h"
#include "backend/toolchain/plugins.h"
#include "backend/toolchain/process.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

Command flagsFor(const CudaTarget& target) {
  // The simulator reads the PTX, so it stays uncompressed. The source says where it wants an FMA.
  Command flags = {"--fatbin", "--no-compress", "-std=c++17", "-fmad=false"};
  // The names of static functions hash the source's path, which is in a new folder each time.
  append(flags, {"-Xcudafe", "--orig_src_path_name=kernels.cu"});
  for (const int arch : target.archs) {
    const std::string name = fmt::format("{}{}", arch, target.isArchSpecific ? "a" : "");
    flags.push_back(fmt::format("-gencode=arch=compute_{0},code=sm_{0}", name));
    // With PTX at both ends of the range, the driver can compile for any GPU that takes the plan.
    if (arch == target.archs.front() || arch == target.archs.back()) {
      flags.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", name));
    }
  }
  return flags;
}

/// Parts and architectures are compiled side by side, and so are the kernels of each.
Command parallelFlags(const Toolchain& toolchain) {
  constexpr int kFirstToSplit = 12020;
  Command flags = {"--threads=0"};
  if (toolchain.cudaVersion >= kFirstToSplit) flags.emplace_back("-Xptxas=--split-compile=0");
  return flags;
}

}  // namespace

std::string formatCudaVersion(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void checkNvcc(const CudaTarget& target, const Toolchain& toolchain) {
  constexpr int kFirstBlackwell = 100;
  const int newest = target.archs.back();
  // `wgmma` of U8 by I8 came with 12.4.
  const int needed = newest >= kFirstBlackwell ? 12080 : target.isArchSpecific ? 12040 : 12000;
  if (toolchain.cudaVersion >= needed) return;
  throw Error(ErrorCode::MissingTool,
              "sm_{}{} needs the nvcc of CUDA {} or later, and {} is of CUDA {}", newest,
              target.isArchSpecific ? "a" : "", formatCudaVersion(needed), toolchain.nvcc,
              formatCudaVersion(toolchain.cudaVersion))
      .withOption({"nvcc", "PATH"});
}

std::string identityOfNvcc(const Toolchain& toolchain) {
  std::string identity = toolchain.nvccBuild;
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"}) {
    const char* value = std::getenv(variable);
    (identity += '\0') += value ? value : "";
  }
  return identity;
}

std::string compileFatbins(const std::string& source, int parts, const CudaTarget& target,
                           const Toolchain& toolchain) {
  checkNvcc(target, toolchain);
  Command command = {toolchain.nvcc};
  append(command, flagsFor(target));
  append(command, parallelFlags(toolchain));
  std::vector<std::string_view> key(command.begin(), command.end());
  const std::string identity = identityOfNvcc(toolchain);
  key.insert(key.end(), {identity, source});
  return cached(key, [&] {
    Workspace workspace;
    workspace.write("kernels.cu", source);
    Command whole = command;
    append(whole, {"--output-directory", workspace.folder().string()});
    for (int part = 0; part < parts; ++part) {
      whole.push_back(
          workspace.write(fmt::format("part{}.cu", part),
                          fmt::format("#define SALICON_PART {}\n#include \"kernels.cu\"\n", part)));
    }
    runToolOn(workspace, whole);
    std::string fatbins;
    for (int part = 0; part < parts; ++part)
      fatbins += readFile(workspace.file(fmt::format("part{}.fatbin", part)));
    return fatbins;
  });
}

std::string compilePluginForCuda(const std::string& source, const PluginFile& file,
                                 const CudaTarget& target, const Toolchain& toolchain) {
  Command command = {toolchain.nvcc};
  append(command, flagsFor(target));
  // Its author writes for nvcc's usual arithmetic.
  std::erase(command, "-fmad=false");
  std::vector<std::string_view> key(command.begin(), command.end());
  const std::string identity = identityOfNvcc(toolchain) + std::to_string(file.digest);
  key.insert(key.end(), {identity, source});
  return cached(key, [&] {
    const Workspace workspace;
    Command whole = command;
    append(whole, preparePluginHeaders(workspace));
    append(whole, {"-o", workspace.file("plugin.fatbin"), workspace.write("plugin.cu", source)});
    runTool(whole);
    return readFile(workspace.file("plugin.fatbin"));
  });
}

}  // namespace salicon
