#include "backend/toolchain/toolchain.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cstdlib>

#include "backend/toolchain/process.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

std::string findNativeCompiler() {
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (auto path = findProgram(name)) return *path;
  }
  throw Error(ErrorCode::MissingTool, "linking a library needs a C compiler, and cc is not on PATH")
      .withAdvice("apt install gcc");
}

/// `option` is what asked for the processor. An empty one is this machine's.
Toolchain findCompilerFor(std::string processor, const std::string& option) {
  if (processor.empty() || processor == SALICON_HOST_PROCESSOR) return {.cc = findNativeCompiler()};

  const std::string name = processor + "-linux-gnu-gcc";
  if (auto path = findProgram(name)) return {.cc = *path, .isCross = true};
  std::ranges::replace(processor, '_', '-');
  throw Error(ErrorCode::MissingTool, "{} needs {}, which is not on PATH", option, name)
      .withAdvice(fmt::format("apt install gcc-{}-linux-gnu", processor));
}

std::string firstLineFrom(const Command& command) {
  const std::string answer = runTool(command);
  return answer.substr(0, answer.find('\n'));
}

/// Reads "Cuda compilation tools, release 13.0, V13.0.88".
int versionOf(const std::string& nvcc, const std::string& output) {
  const llvm::StringRef release = llvm::StringRef(output).split("release ").second.split(',').first;
  int major = 0;
  int minor = 0;
  if (release.split('.').first.getAsInteger(10, major) ||
      release.split('.').second.getAsInteger(10, minor)) {
    refuse(ErrorCode::MissingTool, "{} is not nvcc: its --version names no CUDA release", nvcc);
  }
  return major * 1000 + minor * 10;
}

}  // namespace

std::optional<std::string> findNvcc(const std::string& given) {
  if (!given.empty()) {
    if (auto path = findProgram(given)) return path;
    refuse(ErrorCode::MissingTool, "--nvcc {} is not a program", given);
  }
  if (auto path = findProgram("nvcc")) return path;
  const char* home = std::getenv("CUDA_HOME");
  return home ? findProgram(std::string(home) + "/bin/nvcc") : std::nullopt;
}

Toolchain findToolchain(const Target& target, const std::string& givenNvcc) {
  if (const auto* cpu = std::get_if<CpuTarget>(&target))
    return findCompilerFor(cpu->triple.substr(0, cpu->triple.find('-')), "--arch " + cpu->arch);
  const std::optional<std::string> nvcc = findNvcc(givenNvcc);
  if (!nvcc) {
    throw Error(ErrorCode::MissingTool,
                "compiling for CUDA needs nvcc, which is not on PATH or under CUDA_HOME")
        .withAdvice("install the CUDA toolkit")
        .withOption({"nvcc", "PATH"})
        .withOption({"target", "cpu"});
  }
  const std::string& host = std::get<CudaTarget>(target).host;
  Toolchain toolchain = findCompilerFor(host, "--host " + host);
  toolchain.nvcc = *nvcc;
  toolchain.nvccBuild = runTool({*nvcc, "--version"});
  toolchain.cudaVersion = versionOf(*nvcc, toolchain.nvccBuild);
  return toolchain;
}

std::string findBinutil(const Toolchain& toolchain, const std::string& name) {
  if (auto path = findProgram(firstLineFrom({toolchain.cc, "-print-prog-name=" + name})))
    return *path;
  throw Error(ErrorCode::MissingTool, "this library needs {}", name).withAdvice("install binutils");
}

std::filesystem::path fileOfCompiler(const Toolchain& toolchain, std::string_view name) {
  return firstLineFrom({toolchain.cc, fmt::format("-print-file-name={}", name)});
}

}  // namespace salicon
