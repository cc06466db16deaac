#include "backend/toolchain/runtime_files.h"

#include <algorithm>

#include "backend/toolchain/preprocessor.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

const EmbeddedFile* findEmbedded(std::string_view path) {
  const std::span<const EmbeddedFile> files = embeddedFiles();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  return found == files.end() ? nullptr : &*found;
}

/// The options by which the C compiler, which may be another processor's, finds a header that nvcc
/// does. The driver's and cuDNN's are the same for every processor.
Command findingHeader(std::string_view name, const Toolchain& toolchain) {
  const Workspace scratch;
  const std::string source = scratch.write("probe.c", fmt::format("#include <{}>\n", name));
  Command options;
  for (const std::filesystem::path& file : preprocess({toolchain.nvcc, source}, scratch).files) {
    if (file.filename() == name || file.filename() == "cuda_runtime_api.h")
      append(options, {"-idirafter", file.parent_path()});
  }
  return options;
}

/// With the options of runtime/CMakeLists.txt.
Command compileSources(std::string_view target, bool withCore, const Command& options,
                       const Toolchain& toolchain, const Workspace& workspace) {
  Command objects;
  for (const EmbeddedFile& file : embeddedFiles()) {
    const std::filesystem::path path = file.path;
    const std::filesystem::path folder = path.parent_path().filename();
    const bool isCore = folder == "core" || folder == "checkpoint";
    if (path.extension() != ".c" || (folder != target && !(withCore && isCore))) continue;
    Command command = {toolchain.cc, "-c", workspace.write(file.path, file.contents), "-o",
                       objects.emplace_back(workspace.file(path.string() + ".o"))};
    append(command, {"-I", workspace.folder(), "-D_GNU_SOURCE", "-std=gnu11", "-O2", "-fPIC",
                     "-fvisibility=hidden", "-fstack-clash-protection"});
    append(command, options);
    runTool(command);
  }
  return objects;
}

}  // namespace

std::string_view runtimeFile(std::string_view path) {
  const EmbeddedFile* file = findEmbedded(path);
  expect(file != nullptr, "the runtime's file is embedded");
  return file->contents;
}

std::vector<std::string> prepareCudnnRuntime(const Toolchain& toolchain,
                                             const Workspace& workspace) {
  try {
    Command options = findingHeader("cuda.h", toolchain);
    append(options, findingHeader("cudnn_graph.h", toolchain));
    return compileSources("cudnn", /*withCore=*/false, options, toolchain, workspace);
  } catch (const Error& error) {
    throw Error(ErrorCode::MissingTool, "--cudnn needs the headers of cuDNN 9: {}", error.what())
        .withAdvice("put their folder in CPATH");
  }
}

std::vector<std::string> prepareRuntime(std::string_view target, const Toolchain& toolchain,
                                        const Workspace& workspace) {
  for (const EmbeddedFile& file : embeddedFiles()) {
    if (file.path.ends_with(".h")) workspace.write(file.path, file.contents);
  }
  const EmbeddedFile* archive = findEmbedded(fmt::format("lib{}.a", target));
  if (archive && !toolchain.isCross) return {workspace.write("runtime.a", archive->contents)};
  const Command options = target == "cuda" ? findingHeader("cuda.h", toolchain) : Command();
  return compileSources(target, /*withCore=*/true, options, toolchain, workspace);
}

}  // namespace salicon
