#include "tools/compiler/compiler.h"

#include <algorithm>
#include <cctype>

#include "backend/code.h"
#include "backend/cuda/cudnn/cudnn.h"
#include "backend/package/link.h"
#include "ir/graph/verifier.h"
#include "ir/support/error.h"
#include "passes/bufferize/check_plan.h"
#include "passes/passes.h"
#include "tools/compiler/library_description.h"
#include "tools/compiler/memory_limit.h"
#include "tools/compiler/variables.h"
#include "tools/options/usage_error.h"
#include "tools/report/model_description.h"
#include "tools/report/report.h"
#include "tools/report/summary.h"

namespace salicon {
namespace {

void observe(const CompileOptions& options, std::string_view stage, const Graph& graph) {
  if (options.afterPass) options.afterPass(stage, graph);
  if (!options.verifyPasses) return;
  try {
    verify(graph);
  } catch (const std::logic_error& error) {
    throw std::logic_error(fmt::format("after {}: {}", stage, error.what()));
  }
}

/// The options and the target must outlive it.
Imported importFor(const CompileOptions& options, const EntryOptions& entry, const Target& target) {
  VaryingShapes varyingShapes;
  Graph graph = addTraining(importModel(entry.model, entry.import, &varyingShapes), entry.training,
                            options.precision);
  observe(options, "import", graph);
  checkPorts(graph);
  const Dimensions dimensions = dimensionsOf(graph, entry.import.dimensions);
  const std::vector<ShapeGuard> assumptions =
      resolveAssumptions(graph, entry.assumptions, dimensions);
  return {
      std::move(graph),
      {.precision = options.precision,
       .hooks = hooksFor(target),
       .observe = [&](std::string_view stage, const Graph& now) { observe(options, stage, now); },
       .assumptions = assumptions,
       .variants = resolveVariants(entry.variants, dimensions, assumptions)},
      std::move(varyingShapes)};
}

/// `besides` is the memory that the library has for its other entries alone.
std::pair<Plan, EntrySummary> planFor(const CompileOptions& options, const EntryOptions& entry,
                                      const Target& target, int64_t besides) {
  Imported model = importFor(options, entry, target);
  const std::vector<Variant>& wanted = model.pipeline.variants;
  EntrySummary entrySummary{.variants = wanted,
                            .memoryLimit = options.memoryLimit,
                            .work = describeWork(model.graph),
                            .varyingShapes = model.varyingShapes};
  if (entry.training.step) {
    entrySummary.training = describeUnreached(model.graph, *entry.training.step);
  }
  if (!options.memoryLimit)
    return {buildPlan(std::move(model.graph), model.pipeline), entrySummary};

  auto [plan, trades, variants] =
      planWithinLimit(model, options, entry, target, besides,
                      [&](const CompileOptions& library, const EntryOptions& changed) {
                        return importFor(library, changed, target);
                      });
  for (const Variant& variant : wanted) {
    if (std::ranges::count(variants, variant) != 0) continue;
    trades.push_back("no kernels of its own for --tune-for " + toString(variant));
  }
  entrySummary.variants = variants;
  entrySummary.trades = trades;
  return {std::move(plan), entrySummary};
}

/// Plans the entries to share their memory. What the others take shows only then, so an entry whose
/// arena is too large beside that is planned again.
std::pair<std::vector<Plan>, std::vector<EntrySummary>> planAll(const CompileOptions& options,
                                                                const Target& target) {
  const std::vector<EntryOptions>& entries = options.entries;
  std::vector<Plan> plans(entries.size());
  std::vector<EntrySummary> entrySummaries(entries.size());
  std::vector<int64_t> besides(entries.size());
  std::vector<int64_t> arenas(entries.size());
  std::vector<int64_t> totals(entries.size());
  const auto plan = [&](size_t i) {
    std::tie(plans[i], entrySummaries[i]) = planFor(options, entries[i], target, besides[i]);
    arenas[i] = plans[i].arenaBytes;
    totals[i] = totalBytes({&plans[i], 1}, target);
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    try {
      plan(i);
    } catch (Error& error) {
      if (entries.size() == 1) throw;
      error.diagnostic.message +=
          fmt::format("\n  that is for entry '{}', taken by itself", entries[i].name);
      throw;
    }
  }
  const int64_t limit = options.memoryLimit.value_or(INT64_MAX);
  while (entries.size() > 1) {
    shareRegions(plans);
    const int64_t total = totalBytes(plans, target);
    if (total <= limit) break;
    const size_t largest = std::ranges::max_element(arenas) - arenas.begin();
    besides[largest] = total - totals[largest];
    plan(largest);
  }
  return {std::move(plans), std::move(entrySummaries)};
}

/// Gives each entry its model, and each step the name that its variables go by.
void completeEntries(const std::filesystem::path& source, std::vector<EntryOptions>& entries) {
  if (entries.empty()) refuseUsage("a library needs an entry");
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

Artifact buildLibrary(CompileOptions& options) {
  const auto enter = [&](std::string_view step) {
    if (options.onProgress) options.onProgress(step);
  };
  if (options.library.empty()) refuseUsage("the library has no path");
  enter("importing and optimising");
  // The tools are found first, so that a missing one does not cost the time of a compile.
  const auto [target, reason] = chooseTarget(options.target);
  if (options.offersToCudnn && !std::holds_alternative<CudaTarget>(target)) {
    throw Error(ErrorCode::OptionMismatch, "--cudnn is for CUDA, and the target is the CPU")
        .withOption({"target", "cuda"});
  }
  if (options.offersToCudnn && options.entries.size() > 1) {
    refuse(ErrorCode::OptionMismatch, "--cudnn is for a library of one entry");
  }
  const Toolchain toolchain = findToolchain(target, options.target.nvcc);

  const std::vector<std::string> choices = chooseVariables(options.entries);
  auto [plans, entrySummaries] = planAll(options, target);
  for (const Plan& plan : plans) checkPlan(plan);
  enter("generating kernels");
  Code code = generateCode(plans, target);
  if (options.offersToCudnn) {
    offerToCudnn(plans[0], code,
                 options.memoryLimit.value_or(INT64_MAX) - totalBytes(plans, target));
  }
  Library library = {{}, code, target, toolchain, options.library, options.externalWeights};
  std::span<const KernelCall> calls = code.calls;
  for (size_t i = 0; i < plans.size(); ++i) {
    library.entries.push_back({options.entries[i].name, plans[i],
                               calls.first(plans[i].steps.size()),
                               entrySummaries[i].varyingShapes});
    calls = calls.subspan(plans[i].steps.size());
    entrySummaries[i].training.insert(0, choices[i]);
  }
  library.description = describeLibrary(library, entrySummaries, options);

  StagedFiles outputs;
  if (!options.report.empty()) {
    const std::string json = generateReport(library, entrySummaries);
    writeFile(outputs.stage(options.report),
              options.report.string().ends_with(".html") ? generateReportPage(json) : json);
  }
  if (!options.sourceFolder.empty()) {
    // Not staged: the source is most wanted when nvcc rejects it.
    const char* extension = std::holds_alternative<CudaTarget>(target) ? ".cu" : ".ll";
    writeFile(options.sourceFolder / (library.prefix() + extension), code.source);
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

Plan planModel(const CompileOptions& options, const Target& target) {
  return planFor(options, options.entries.front(), target, 0).first;
}

}  // namespace salicon
