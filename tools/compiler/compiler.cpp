#include "tools/compiler/compiler.h"

#include <algorithm>
#include <cctype>

#include "backend/package/link.h"
#include "ir/support/error.h"
#include "tools/compiler/library_description.h"
#include "tools/compiler/planning.h"
#include "tools/compiler/variables.h"
#include "tools/options/usage_error.h"
#include "tools/report/report.h"
#include "tools/report/summary.h"

namespace salicon {
namespace {

/// Adds an encoder's entry. Gives each entry its model, and each step the name that its variables
/// go by.
void completeEntries(const std::filesystem::path& source, std::vector<EntryOptions>& entries) {
  if (entries.empty()) refuseUsage("a library needs an entry");
  if (!entries.front().import.encoder.empty()) {
    EntryOptions encoding{
        .name = "encode", .model = entries.front().model, .import = entries.front().import};
    encoding.import.isEncoding = true;
    entries.push_back(std::move(encoding));
  }
  const auto isWordLetter = [](unsigned char it) { return std::isalnum(it) != 0 || it == '_'; };
  for (EntryOptions& entry : entries) {
    if (entry.name.empty() || !std::ranges::all_of(entry.name, isWordLetter)) {
      refuseUsage("--entry takes a name of letters, digits and _, not '{}'", entry.name);
    }
    if (std::ranges::count(entries, entry.name, &EntryOptions::name) > 1) {
      refuseUsage("--entry names '{}', which the library already has", entry.name);
    }
    if (entry.model.empty()) entry.model = source;
    if (entry.training.step) entry.training.step->entry = entry.name;
  }
}

/// Only state is saved with it.
uint64_t digestOf(const EntryOptions& entry) {
  const ImportOptions& import = entry.import;
  if (!import.decoder && import.state.empty()) return 0;
  return digestOfWeights(entry.model) +
         (import.encoder.empty() ? 0 : digestOfWeights(import.encoder));
}

Artifact buildLibrary(CompileOptions& options) {
  const auto enter = [&](std::string_view step) {
    if (options.onProgress) options.onProgress(step);
  };
  if (options.library.empty()) refuseUsage("the library has no path");
  enter("importing and optimising");
  // The tools are found first, so that a missing one does not cost the time of a compile.
  const auto [targets, reason] = chooseTarget(options.target);
  const Target& target = targets.front();
  if (options.callsCudnn && !std::holds_alternative<CudaTarget>(target)) {
    throw Error(ErrorCode::OptionMismatch, "--cudnn is for CUDA, and the target is the CPU")
        .withOption({"target", "cuda"});
  }
  if (options.callsCudnn && options.entries.size() > 1) {
    refuse(ErrorCode::OptionMismatch, "--cudnn is for a library of one entry");
  }
  const Toolchain toolchain = findToolchain(target, options.target.nvcc);

  const std::vector<std::string> choices = chooseVariables(options.entries);
  auto [plans, entrySummaries] = planLibrary(options, targets);
  if (options.isDryRun) return {};
  for (EntrySummaries& ofPlan : entrySummaries) {
    for (size_t i = 0; i < choices.size(); ++i) ofPlan[i].training.insert(0, choices[i]);
  }
  Library library = {plans, toolchain, options.library, options.externalWeights};
  library.description = describeLibrary(library, entrySummaries, options);
  library.modelDigest = digestOf(options.entries.front());

  StagedFiles outputs;
  if (!options.report.empty()) {
    const std::string json = generateReport(library, entrySummaries);
    writeFile(outputs.stage(options.report),
              options.report.string().ends_with(".html") ? generateReportPage(json) : json);
  }
  if (!options.sourceFolder.empty()) {
    // Not staged: the source is most wanted when nvcc rejects it.
    for (const TargetPlan& each : plans) {
      const std::string which = &each == plans.data() ? "" : "." + archName(each.target);
      writeFile(
          options.sourceFolder / (library.prefix() + which + (library.isCuda() ? ".cu" : ".ll")),
          each.code.source);
    }
  }
  enter(toolchain.nvcc.empty() ? "linking" : "running nvcc and linking");
  link(library, outputs);
  outputs.commit();
  return {.library = library.path,
          .header = library.headerPath(),
          .weights = library.externalWeights ? library.weightsPath() : std::filesystem::path(),
          .summary = summarize(library, entrySummaries, reason)};
}

}  // namespace

CompileResult compile(const std::filesystem::path& source, CompileOptions options) {
  try {
    completeEntries(source, options.entries);
    return {.artifact = buildLibrary(options)};
  } catch (const std::exception& exception) {
    return {.diagnostics = {diagnose(exception)}};
  }
}

}  // namespace salicon
