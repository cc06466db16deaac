#include "tools/compiler/compiler.h"

#include <algorithm>

#include "backend/code.h"
#include "backend/cuda/cudnn/cudnn.h"
#include "backend/package/link.h"
#include "ir/graph/text/text.h"
#include "ir/graph/verifier.h"
#include "ir/support/error.h"
#include "passes/bufferize/check_plan.h"
#include "passes/passes.h"
#include "tools/compiler/library_description.h"
#include "tools/compiler/memory_limit.h"
#include "tools/compiler/progress.h"
#include "tools/compiler/variables.h"
#include "tools/options/text.h"
#include "tools/report/model_description.h"
#include "tools/report/report.h"
#include "tools/report/summary.h"

namespace salicon {
namespace {

void observe(const CompileOptions& options, std::string_view stage, const Graph& graph) {
  if (options.printStages) {
    fmt::print(stderr, "// after {}\n{}\n", stage, printable(toString(graph, {.origins = true})));
  }
  if (!options.verifyStages) return;
  try {
    verify(graph);
  } catch (const std::logic_error& error) {
    throw std::logic_error(fmt::format("after {}: {}", stage, error.what()));
  }
}

/// The options and the target must outlive it.
Imported importFor(const CompileOptions& options, const Target& target) {
  VaryingShapes varyingShapes;
  Graph graph = addTraining(importModel(options.model, options.import, &varyingShapes),
                            options.training, options.precision);
  observe(options, "import", graph);
  checkPorts(graph);
  const Dimensions dimensions = dimensionsOf(graph, options.import.dimensions);
  const std::vector<ShapeGuard> assumptions =
      resolveAssumptions(graph, options.assumptions, dimensions);
  return {
      std::move(graph),
      {.precision = options.precision,
       .hooks = hooksFor(target),
       .observe = [&](std::string_view stage, const Graph& now) { observe(options, stage, now); },
       .assumptions = assumptions,
       .variants = resolveVariants(options.variants, dimensions, assumptions)},
      std::move(varyingShapes)};
}

/// `besides` is the memory that the library has for its other entries alone.
std::pair<Plan, EntrySummary> planFor(const CompileOptions& options, const Target& target,
                                      int64_t besides) {
  Imported model = importFor(options, target);
  const std::vector<Variant>& wanted = model.pipeline.variants;
  EntrySummary entrySummary{.variants = wanted,
                            .memoryLimit = options.memoryLimit,
                            .work = describeWork(model.graph),
                            .varyingShapes = model.varyingShapes};
  if (options.training.step) {
    entrySummary.training = describeUnreached(model.graph, *options.training.step);
  }
  if (!options.memoryLimit)
    return {buildPlan(std::move(model.graph), model.pipeline), entrySummary};

  auto [plan, trades, variants] =
      planWithinLimit(model, options, target, besides,
                      [&](const CompileOptions& other) { return importFor(other, target); });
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
std::pair<std::vector<Plan>, std::vector<EntrySummary>> planAll(
    const std::vector<CompileOptions>& entries, const Target& target) {
  std::vector<Plan> plans(entries.size());
  std::vector<EntrySummary> entrySummaries(entries.size());
  std::vector<int64_t> besides(entries.size());
  std::vector<int64_t> arenas(entries.size());
  std::vector<int64_t> totals(entries.size());
  const auto plan = [&](size_t i) {
    std::tie(plans[i], entrySummaries[i]) = planFor(entries[i], target, besides[i]);
    arenas[i] = plans[i].arenaBytes;
    totals[i] = totalBytes({&plans[i], 1}, target);
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    try {
      plan(i);
    } catch (Error& error) {
      if (entries.size() == 1) throw;
      error.diagnostic.message +=
          fmt::format("\n  that is for entry '{}', taken by itself", entries[i].entry);
      throw;
    }
  }
  const int64_t limit = entries.front().memoryLimit.value_or(INT64_MAX);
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

}  // namespace

Plan planModel(const CompileOptions& options, const Target& target) {
  return planFor(options, target, 0).first;
}

std::string compile(const CompileOptions& options) {
  // The tools are found first, so that a missing one does not cost the time of a compile.
  const auto [target, reason] = chooseTarget(options.target);
  if (options.offersToCudnn && !std::holds_alternative<CudaTarget>(target)) {
    throw Error(ErrorCode::OptionMismatch, "--cudnn is for CUDA, and the target is the CPU")
        .withOption({"target", "cuda"});
  }
  if (options.offersToCudnn && !options.entries.empty()) {
    refuse(ErrorCode::OptionMismatch, "--cudnn is for a library of one entry");
  }
  const Toolchain toolchain = findToolchain(target, options.target.nvcc);

  Progress progress("importing and optimising", !options.printStages);
  std::vector<CompileOptions> entries = options.entries;
  entries.insert(entries.begin(), options);
  const std::vector<std::string> choices = chooseVariables(entries);
  auto [plans, entrySummaries] = planAll(entries, target);
  for (const Plan& plan : plans) checkPlan(plan);
  progress.enter("generating kernels");
  Code code = generateCode(plans, target);
  if (options.offersToCudnn) {
    offerToCudnn(plans[0], code,
                 options.memoryLimit.value_or(INT64_MAX) - totalBytes(plans, target));
  }
  Library library = {{}, code, target, toolchain, options.library, options.externalWeights};
  std::span<const KernelCall> calls = code.calls;
  for (size_t i = 0; i < plans.size(); ++i) {
    library.entries.push_back({entries[i].entry, plans[i], calls.first(plans[i].steps.size()),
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
  progress.enter(toolchain.nvcc.empty() ? "linking" : "running nvcc and linking");
  link(library, outputs);
  outputs.commit();
  return summarize(library, entrySummaries, reason);
}

}  // namespace salicon
