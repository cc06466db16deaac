#include "backend/toolchain/files.h"
#include "ir/support/error.h"
#include "tools/compiler/depfile.h"
#include "tools/compiler/needed_bounds.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/console/progress.h"

namespace salicon {

namespace {

Artifact compileOrExplain(const CompileOptions& options) {
  try {
    return compileWithProgress(options);
  } catch (Error& error) {
    if (options.entries.size() == 1) nameAllNeededBounds(error.diagnostic, options.entries.front());
    throw;
  }
}

}  // namespace

void compileCommand(const CompileFlags& flags) {
  const CompileOptions options = parseCompileOptions(flags);
  StagedFiles depfile;
  for (const std::string& path : textsOf(flags.given, "depfile")) {
    const std::string rule = dependencyRule(options.library, filesReadFor(flags, options));
    writeFile(depfile.stage(path), rule);
  }
  const Artifact artifact = compileOrExplain(options);
  depfile.commit();
  if (options.tuning) {
    for (const std::string& note :
         options.tuning->notesOnIgnored(chooseTarget(options.target).targets))
      printNote(note);
  }
  printSummary(artifact.summary);
}

}  // namespace salicon
