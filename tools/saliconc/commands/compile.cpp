#include <algorithm>

#include "backend/toolchain/files.h"
#include "tools/compiler/depfile.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/console/progress.h"
#include "tools/saliconc/flags/flag_values.h"

namespace salicon {
namespace {

std::vector<std::filesystem::path> filesReadFor(const CompileFlags& flags,
                                                const CompileOptions& options) {
  std::vector<std::filesystem::path> files;
  if (const auto& encoder = options.entries.front().import.encoder; !encoder.empty())
    std::ranges::copy(filesOfModel(encoder), std::back_inserter(files));
  for (size_t index = 0; index < options.entries.size(); ++index) {
    std::ranges::copy(filesOfModel(options.entries[index].model), std::back_inserter(files));
    const GivenFlags& given = index == 0 ? flags.given : flags.entries[index - 1];
    for (const auto& [name, path] : parseAssignments("--const", textsOf(given, "const"))) {
      files.emplace_back(path);
    }
  }
  for (const char* flag : {"tuning", "calibrate"})
    std::ranges::copy(textsOf(flags.given, flag), std::back_inserter(files));
  return files;
}

}  // namespace

void compileCommand(const CompileFlags& flags) {
  const CompileOptions options = parseCompileOptions(flags);
  StagedFiles depfile;
  for (const std::string& path : textsOf(flags.given, "depfile")) {
    const std::string rule = dependencyRule(options.library, filesReadFor(flags, options));
    writeFile(depfile.stage(path), rule);
  }
  const Artifact artifact = compileWithProgress(options);
  depfile.commit();
  if (options.tuning) {
    for (const std::string& note :
         options.tuning->notesOnIgnored(chooseTarget(options.target).targets))
      printNote(note);
  }
  printSummary(artifact.summary);
}

}  // namespace salicon
