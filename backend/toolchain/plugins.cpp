#include "backend/toolchain/plugins.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "backend/toolchain/preprocessor.h"
#include "backend/toolchain/runtime_files.h"
#include "ir/support/digest.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// With SALICON_DECLARES, each SALICON_OPERATOR leaves this word, its kernel's name and its text.
constexpr llvm::StringRef kMarker = "salicon_declaration";

std::vector<Plugin::Declaration> declarationsIn(llvm::StringRef text) {
  std::vector<Plugin::Declaration> declarations;
  while (text.contains(kMarker)) {
    text = text.split(kMarker).second.ltrim();
    Plugin::Declaration& declaration = declarations.emplace_back();
    declaration.kernel = text.take_while([](char it) { return llvm::isAlnum(it) || it == '_'; });
    text = text.drop_front(declaration.kernel.size()).ltrim();
    while (text.starts_with("\"")) {
      std::string_view rest = text;
      declaration.text += takeStringLiteral(rest);
      text = llvm::StringRef(rest).ltrim();
    }
    std::ranges::replace_if(declaration.text, llvm::isSpace, ' ');
  }
  return declarations;
}

Command optionsFor(const CpuTarget& target) {
  if (!target.isX86()) return {};
  Command options = {"-march=" + target.cpu};
  for (const llvm::StringRef feature : llvm::split(target.features, ',')) {
    if (!feature.empty()) options.push_back("-m" + feature.drop_front().str());
  }
  return options;
}

}  // namespace

Plugin readPlugin(const std::filesystem::path& path, const Toolchain& toolchain) {
  readFile(path);
  Plugin plugin{{.path = std::filesystem::absolute(path), .isCuda = !toolchain.nvcc.empty()}};
  const Workspace workspace;
  Command command = {
      plugin.file.isCuda ? toolchain.nvcc : toolchain.cc, "-DSALICON_DECLARES",
      workspace.write(plugin.file.isCuda ? "plugin.cu" : "plugin.c", includeOf(plugin.file))};
  append(command, preparePluginHeaders(workspace));
  auto [text, files] = preprocess(command, workspace);
  plugin.file.digest = digestOf(text);
  plugin.declarations = declarationsIn(text);
  if (plugin.declarations.empty()) {
    throw Error(ErrorCode::InvalidFile, "{} declares no operator", path.string())
        .withAdvice("#include <salicon/plugin.h>, and use SALICON_OPERATOR");
  }
  std::erase_if(files, [&](const std::filesystem::path& file) {
    return file.string().starts_with(workspace.folder().string()) || !is_regular_file(file);
  });
  plugin.filesRead = std::move(files);
  return plugin;
}

std::string includeOf(const PluginFile& file) {
  if (file.path.find_first_of("\"\n\r") != std::string::npos) {
    refuse(ErrorCode::OptionMismatch,
           "C cannot include {}, whose path has a quotation mark or a line break", file.path);
  }
  return fmt::format("#include \"{}\"\n", file.path);
}

Command preparePluginHeaders(const Workspace& workspace) {
  workspace.write("include/salicon/salicon.h", runtimeFile("runtime/salicon.h"));
  workspace.write("include/salicon/plugin.h", runtimeFile("runtime/plugin.h"));
  return {"-I", workspace.file("include")};
}

std::string compilePluginForCpu(const std::string& source, std::span<const std::string> kernels,
                                const CpuTarget& target, const Toolchain& toolchain) {
  const Workspace workspace;
  const std::string object = workspace.file("plugin.o");
  Command command = {toolchain.cc, "-c", "-o", object, workspace.write("plugin.c", source)};
  append(command, {"-O3", "-fPIC", "-fvisibility=hidden", "-fstack-clash-protection",
                   "-Werror=implicit-function-declaration", "-Werror=return-type"});
  append(command, preparePluginHeaders(workspace));
  append(command, optionsFor(target));
  runTool(command);

  Command localize = {findBinutil(toolchain, "objcopy"), object};
  for (const std::string& kernel : kernels) localize.push_back("--keep-global-symbol=" + kernel);
  runTool(localize);
  return readFile(object);
}

}  // namespace salicon
