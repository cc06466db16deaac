#include "tools/compiler/compiler.h"

#include <algorithm>
#include <cctype>

#include "backend/package/link.h"
#include "ir/support/error.h"
#include "tools/compiler/library_description.h"
#include "tools/compiler/planning.h"
#include "tools/compiler/variables.h"
#include "tools/options/text.h"
#include "tools/options/usage_error.h"
#include "tools/repack/recording.h"
#include "tools/report/report.h"
#include "tools/report/summary.h"

namespace salicon {
namespace {

/// Adds an encoder's entry, and those of updates. Gives each entry its model, and each step the
/// name that its variables go by.
void completeEntries(const std::filesystem::path& source, std::vector<EntryOptions>& entries) {
  if (entries.empty()) refuseUsage("a library needs an entry");
  if (!entries.front().import.encoder.empty()) {
    EntryOptions encoding{
        .name = "encode", .model = entries.front().model, .import = entries.front().import};
    encoding.import.isEncoding = true;
    entries.push_back(std::move(encoding));
  }
  for (size_t i = 0, given = entries.size(); i < given; ++i) {
    std::optional<StepOptions>& step = entries[i].training.step;
    if (!step) continue;
    step->entry = entries[i].name;
    if (step->part != StepPart::Backward) continue;
    EntryOptions update{.name = i == 0 ? "update" : entries[i].name + "_update",
                        .model = entries[i].model,
                        .import = entries[i].import,
                        .training = entries[i].training};
    update.training.step.value().part = StepPart::Update;
    entries.push_back(std::move(update));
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
  }
}

/// Only state is saved with it.
uint64_t digestOfModel(const EntryOptions& entry) {
  const ImportOptions& import = entry.import;
  if (!import.decoder && import.state.empty()) return 0;
  return digestOfWeights(entry.model) +
         (import.encoder.empty() ? 0 : digestOfWeights(import.encoder));
}

/// Gives the entries their guards, and each file a scope.
std::vector<ModelFile> makeWeightsReplaceable(CompileOptions& options) {
  if (options.quantize) {
    throw Error(ErrorCode::OptionMismatch,
                "--quantize rounds by the weights' values, so they cannot be replaceable")
        .withAdvice("a model that is quantised in its ONNX file")
        .withOption({"weights", "external"});
  }
  const bool hasOneFile = std::ranges::all_of(options.entries, [&](const EntryOptions& each) {
    return each.model == options.entries.front().model && each.import.encoder.empty();
  });
  const auto guards = std::make_shared<WeightGuards>();
  std::vector<ModelFile> models;
  for (EntryOptions& entry : options.entries) {
    if (!entry.training.gradients.empty()) {
      throw Error(ErrorCode::OptionMismatch, "--gradients cannot go with replaceable weights")
          .withOption({"weights", "external"});
    }
    const auto& first = *std::ranges::find(options.entries, entry.model, &EntryOptions::model);
    entry.import.guards = guards;
    entry.import.scope = hasOneFile ? "" : first.name + "=";
    if (&first != &entry) continue;
    models.push_back({entry.name, entry.import.scope, entry.model});
    if (!entry.import.encoder.empty())
      models.push_back({"encoder", ImportOptions::kEncodersScope, entry.import.encoder});
  }
  return models;
}

std::string describePinned(const std::shared_ptr<WeightGuards>& guards) {
  constexpr size_t kMostListed = 12;
  if (!guards || guards->pinned.empty()) return "";
  std::vector<std::string> names = guards->pinned;
  if (const size_t count = names.size(); count > kMostListed + 1) {
    names.resize(kMostListed);
    names.push_back(fmt::format("and {} more", count - kMostListed));
  }
  return labelled(
      "pinned", "tensors that shaped the kernels, which repack cannot change:\n" + wrapped(names));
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
  std::vector<ModelFile> models;
  if (options.weights == WeightsStorage::Replaceable) models = makeWeightsReplaceable(options);
  auto [plans, entrySummaries, adapters] = planLibrary(options, targets);
  if (options.isDryRun) return {};
  for (EntrySummaries& ofPlan : entrySummaries) {
    for (size_t i = 0; i < choices.size(); ++i) ofPlan[i].training.insert(0, choices[i]);
  }
  Library library = {plans, toolchain, options.library,
                     options.weights != WeightsStorage::Embedded};
  library.description = describeLibrary(library, entrySummaries, options);
  library.checkpointMetadata = metadataOf(adapters);
  library.modelDigest = digestOfModel(options.entries.front());
  const ImportOptions& import = options.entries.front().import;
  if (import.guards) library.recipes = encode(recipesOf(library, import, models));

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
          .summary = summarize(library, entrySummaries, reason) + describePinned(import.guards)};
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
