#include "tools/driver/compiler.h"

#include <algorithm>

#include "backend/code.h"
#include "backend/cudnn/cudnn.h"
#include "backend/link/library.h"
#include "ir/error.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/memory/check_plan.h"
#include "tools/driver/description.h"
#include "tools/driver/memory_limit.h"
#include "tools/driver/report.h"
#include "tools/driver/summary.h"
#include "tools/driver/text.h"

namespace salicon {
namespace {

void observe(const CompileOptions& options, std::string_view stage, const Graph& graph) {
  if (options.printStages) {
    fmt::print(stderr, "// after {}\n{}\n", stage, printable(toString(graph)));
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
  Graph graph = addTraining(importModel(options.model, options.import), options.training);
  observe(options, "import", graph);
  checkPorts(graph);
  const Dimensions dimensions = dimensionsOf(graph, options.import.dimensions);
  const std::vector<Requirement> assumptions =
      resolveAssumptions(graph, options.assumptions, dimensions);
  return {
      std::move(graph),
      {.precision = options.precision,
       .advisor = advisorFor(target),
       .observe = [&](std::string_view stage, const Graph& now) { observe(options, stage, now); },
       .assumptions = assumptions,
       .variants = resolveVariants(options.variants, dimensions, assumptions)}};
}

std::pair<Plan, Tailoring> planFor(Imported model, const CompileOptions& options,
                                   const Target& target) {
  const std::vector<Variant>& wanted = model.pipeline.variants;
  if (!options.memoryLimit) {
    return {buildPlan(std::move(model.graph), model.pipeline), Tailoring{wanted}};
  }
  auto [plan, trades, variants] =
      planWithinLimit(model, options, target,
                      [&](const CompileOptions& other) { return importFor(other, target); });
  for (const Variant& variant : wanted) {
    if (std::ranges::count(variants, variant) != 0) continue;
    trades.push_back("no kernels of its own for --tune-for " + toString(variant));
  }
  return {std::move(plan), Tailoring{variants, options.memoryLimit, trades}};
}

}  // namespace

std::string compile(const CompileOptions& options) {
  // The tools are found first, so that a missing one does not cost the time of a compile.
  const auto [target, reason] = chooseTarget(options.target);
  if (options.offersToCudnn && !std::holds_alternative<CudaTarget>(target)) {
    refuse("--cudnn is for CUDA, and the target is the CPU\n  try: --target cuda");
  }
  const Toolchain toolchain = findToolchain(target, options.target.nvcc);

  Imported model = importFor(options, target);
  const std::string work = describeWork(model.graph);
  auto [plan, tailoring] = planFor(std::move(model), options, target);
  checkPlan(plan);
  Code code = generateCode(plan, target);
  if (options.offersToCudnn) {
    offerToCudnn(plan, code, options.memoryLimit.value_or(INT64_MAX) - totalBytes(plan, target));
  }
  Library library = {plan, code, target, toolchain, options.library, options.externalWeights};
  library.description = describeLibrary(library, tailoring, options, work);

  StagedFiles outputs;
  if (!options.report.empty()) {
    const std::string json = generateReport(library, tailoring);
    writeFile(outputs.stage(options.report),
              options.report.string().ends_with(".html") ? generateReportPage(json) : json);
  }
  if (!options.sourceFolder.empty()) {
    // Not staged: the source is most wanted when nvcc rejects it.
    const char* extension = std::holds_alternative<CudaTarget>(target) ? ".cu" : ".ll";
    writeFile(options.sourceFolder / (library.prefix() + extension), code.source);
  }
  link(library, outputs);
  outputs.commit();
  return summarise(library, tailoring, reason);
}

}  // namespace salicon
