#include "backend/package/link.h"

#include <algorithm>

#include "backend/package/description.h"
#include "backend/package/interface.h"
#include "backend/package/tables.h"
#include "backend/package/weights.h"
#include "backend/toolchain/c_text.h"
#include "backend/toolchain/fatbin.h"
#include "backend/toolchain/glibc.h"
#include "backend/toolchain/plugins.h"
#include "backend/toolchain/process.h"
#include "backend/toolchain/runtime_files.h"
#include "ir/support/error.h"
#include "runtime/core/tables.h"

namespace salicon {
namespace {

/// Code reaches its data by 32-bit offsets, so weights of any size must not come between the two.
/// On pages of their own, they stay read-only and processes share them.
constexpr std::string_view kLinkerScript = R"(SECTIONS {
  . = ALIGN(CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE);
  .salicon_weights : { KEEP(*(.salicon_weights)) }
} INSERT AFTER .bss;
)";

/// Assembly that puts a file in a read-only section, under a hidden symbol.
std::string includeBlob(std::string_view section, std::string_view symbol, int64_t alignment,
                        std::string_view path) {
  return fmt::format(
      ".section {0},\"a\",%progbits\n.balign {2}\n.globl {1}\n.hidden {1}\n{1}:\n.incbin {3}\n",
      section, symbol, alignment, cString(path));
}

/// The same for a section that is not loaded into memory.
std::string includeUnloaded(std::string_view section, std::string_view path) {
  return fmt::format(".section {},\"\",%progbits\n.incbin {}\n", section, cString(path));
}

std::string fatbinsOf(const Code& code, const CudaTarget& target, const Toolchain& toolchain) {
  if (code.plugins.size() > kSaliconMostPlugins)
    refuse(ErrorCode::SizeLimit, "a CUDA library has at most {} plugins", +kSaliconMostPlugins);
  std::string fatbins = compileFatbins(code.source, code.parts, target, toolchain);
  for (const PluginCode& plugin : code.plugins)
    fatbins += compilePluginForCuda(includeOf(plugin.file) + plugin.source, plugin.file, target,
                                    toolchain);
  return fatbins;
}

Command objectsOf(const Code& code, const CpuTarget& target, const Toolchain& toolchain,
                  const Workspace& workspace) {
  Command objects = {workspace.write(target.arch + ".o", code.object)};
  for (const auto& [file, symbols, source] : code.plugins) {
    objects.push_back(
        workspace.write(fmt::format("{}.plugin{}.o", target.arch, objects.size()),
                        compilePluginForCpu(includeOf(file) + source, symbols, target, toolchain)));
  }
  return objects;
}

std::string generateBlobs(const Library& library, const Workspace& workspace) {
  std::string text = ".file \"blobs.s\"\n.section .note.GNU-stack,\"\",%progbits\n";
  text +=
      includeUnloaded(kDescriptionSection, workspace.write("description.txt", library.description));
  if (!library.recipes.empty())
    text += includeUnloaded(kRecipesSection, workspace.write("recipes.bin", library.recipes));
  for (size_t index = 0; library.isCuda() && index < library.plans.size(); ++index) {
    const auto& [target, plan, code] = library.plans[index];
    const std::string fatbin = fatbinsOf(code, std::get<CudaTarget>(target), library.toolchain);
    // cuobjdump and profilers look in this section, for fatbins with no gap between them.
    constexpr int64_t kFatbinAlignment = 8;
    text += includeBlob(".nv_fatbin", fatbinSymbol(index), kFatbinAlignment,
                        workspace.write(archName(target) + ".fatbin", fatbin));
  }
  if (library.externalWeights) return text;
  const std::string weights = workspace.file(kWeightsBlobName);
  writeWeightsBlob(blobOf(library), weights);
  return text + includeBlob(".salicon_weights", kWeightsSymbol, kBufferAlignment, weights);
}

/// The files that make up a library, with the options that compile them.
Command prepareParts(const Library& library, std::optional<uint64_t> checksum,
                     const Workspace& workspace) {
  Command parts = {
      "-fPIC",
      "-fvisibility=hidden",
      "-I",
      workspace.folder(),
      workspace.write("plan.c", generateTables(library, checksum) + generateExports(library)),
      workspace.write("blobs.s", generateBlobs(library, workspace))};
  bool callsCudnn = false;
  for (const auto& [target, plan, code] : library.plans) {
    if (const auto* cpu = std::get_if<CpuTarget>(&target))
      append(parts, objectsOf(code, *cpu, library.toolchain, workspace));
    callsCudnn |= std::ranges::any_of(plan.steps, [](const Step& step) {
      const auto* launch = std::get_if<Launch>(&step);
      return launch && launch->external;
    });
  }
  const Command runtime = prepareRuntime(targetName(library), library.toolchain, workspace);
  if (callsCudnn) append(parts, prepareCudnnRuntime(library.toolchain, workspace));
  append(parts, runtime);  // It may be an archive, which must follow all that use it.
  return parts;
}

void linkShared(const Library& library, const Command& parts, const std::string& output,
                Workspace& workspace) {
  Command command = {library.toolchain.cc, "-shared", "-o", output};
  append(command, parts);
  if (!library.externalWeights)
    append(command, {"-T", workspace.write("weights.ld", kLinkerScript)});
  append(command, {"-Xlinker", "-soname=" + library.path.filename().string()});
  // Binding at load keeps the loader out of the first run. A build id would hash all the weights.
  command.emplace_back("-Wl,-z,defs,-z,now,-z,relro,-z,noexecstack,--build-id=none");
  command.emplace_back("-static-libgcc");
  append(command, prepareOldestGlibc(library.toolchain, workspace));
  try {
    runToolOn(workspace, command);
  } catch (Error& error) {
    if (error.diagnostic.message.find("undefined") == std::string::npos) throw;
    throw std::move(error).withAdvice(
        fmt::format("in a plugin, call only what glibc {} has", kOldestGlibc));
  }
}

/// One object in which only the interface is global, so that each model of a program has a runtime
/// of its own.
void linkStatic(const Library& library, const Command& parts, const std::string& output,
                Workspace& workspace) {
  const std::string& cc = library.toolchain.cc;
  const std::string object = workspace.file(library.prefix() + ".model.o");
  Command command = {cc, "-r", "-nostdlib", "-Wl,--build-id=none", "-o", object};
  append(command, parts);
  command.emplace_back("-lgcc");
  runToolOn(workspace, command);
  runTool({findBinutil(library.toolchain, "objcopy"), "--localize-hidden", object});
  // Only a whole link shows that no symbol is missing.
  linkShared(library, {object}, workspace.file("trial.so"), workspace);

  // The archiver takes no file that is there and empty, as a staged one is.
  writeFile(output, "!<arch>\n");
  runTool(
      {findBinutil(library.toolchain, "ar"), "rcsD", std::filesystem::absolute(output), object});
}

}  // namespace

void link(const Library& library, StagedFiles& outputs) {
  // A program's code reaches its data across the weights, by 32-bit offsets.
  constexpr int64_t kMostStaticBytes = int64_t{1} << 30;
  if (library.isStatic() && !library.externalWeights && blobBytes(library) > kMostStaticBytes) {
    throw Error(ErrorCode::SizeLimit, "a static library holds at most 1 GiB of weights")
        .withOption({"weights", "external"});
  }
  std::optional<uint64_t> checksum;
  if (library.externalWeights) {
    checksum = writeWeightsFile(blobOf(library), library.recipesDigest(),
                                outputs.stage(library.weightsPath()));
  }
  const std::filesystem::path output = outputs.stage(library.path);
  writeFile(outputs.stage(library.headerPath()), generateHeader(library));

  Workspace workspace;
  const Command parts = prepareParts(library, checksum, workspace);
  (library.isStatic() ? linkStatic : linkShared)(library, parts, output, workspace);
}

}  // namespace salicon
