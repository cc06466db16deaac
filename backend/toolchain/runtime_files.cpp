#include "backend/toolchain/runtime_files.h"

#include <algorithm>

#include "backend/toolchain/process.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

const EmbeddedFile* findEmbedded(std::string_view path) {
  const std::span<const EmbeddedFile> files = embeddedFiles();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  return found == files.end() ? nullptr : &*found;
}

bool isSourceFor(const std::filesystem::path& path, std::string_view target) {
  const std::filesystem::path folder = path.parent_path().filename();
  return path.extension() == ".c" &&
         (folder == "core" || folder == "checkpoint" || folder == target);
}

/// With the options of runtime/CMakeLists.txt. nvcc passes C to the host's compiler, and knows
/// where cuda.h is.
std::string compileSource(const EmbeddedFile& file, const Toolchain& toolchain,
                          const Workspace& workspace) {
  const std::string source = workspace.write(file.path, file.contents);
  std::string object = workspace.file(std::string(file.path) + ".o");
  const bool throughNvcc = !toolchain.nvcc.empty();
  Command command = {throughNvcc ? toolchain.nvcc : toolchain.cc,
                     "-c",
                     source,
                     "-o",
                     object,
                     "-I",
                     workspace.folder(),
                     "-D_GNU_SOURCE"};
  for (const char* option :
       {"-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-fstack-clash-protection"}) {
    if (throughNvcc) command.emplace_back("-Xcompiler");
    command.emplace_back(option);
  }
  runTool(command);
  return object;
}

}  // namespace

std::string_view runtimeFile(std::string_view path) {
  const EmbeddedFile* file = findEmbedded(path);
  expect(file != nullptr, "the runtime's file is embedded");
  return file->contents;
}

std::vector<std::string> prepareCudnnRuntime(const Toolchain& toolchain,
                                             const Workspace& workspace) {
  std::vector<std::string> objects;
  try {
    for (const EmbeddedFile& file : embeddedFiles()) {
      if (!file.path.starts_with("runtime/cudnn/") || !file.path.ends_with(".c")) continue;
      objects.push_back(compileSource(file, toolchain, workspace));
    }
  } catch (const Error& error) {
    throw Error(ErrorCode::MissingTool, "--cudnn needs the headers of cuDNN 9: {}", error.what())
        .withAdvice("put their folder in CPATH");
  }
  return objects;
}

std::vector<std::string> prepareRuntime(std::string_view target, const Toolchain& toolchain,
                                        const Workspace& workspace) {
  for (const EmbeddedFile& file : embeddedFiles()) {
    if (file.path.ends_with(".h")) workspace.write(file.path, file.contents);
  }
  const EmbeddedFile* archive = findEmbedded(fmt::format("lib{}.a", target));
  if (archive && !toolchain.isCross) return {workspace.write("runtime.a", archive->contents)};

  std::vector<std::string> objects;
  for (const EmbeddedFile& file : embeddedFiles()) {
    if (!isSourceFor(file.path, target)) continue;
    objects.push_back(compileSource(file, toolchain, workspace));
  }
  return objects;
}

}  // namespace salicon
