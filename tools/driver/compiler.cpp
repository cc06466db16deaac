#include "tools/driver/compiler.h"

#include "backend/code.h"
#include "backend/link/library.h"
#include "ir/error.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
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

PipelineOptions pipelineFor(const Graph& graph, const CompileOptions& options,
                            const Target& target) {
  const Dimensions dimensions = dimensionsOf(graph, options.import.dimensions);
  const std::vector<Requirement> assumptions =
      resolveAssumptions(graph, options.assumptions, dimensions);
  return {
      .precision = options.precision,
      .advisor = advisorFor(target),
      .observe = [&](std::string_view stage, const Graph& now) { observe(options, stage, now); },
      .assumptions = assumptions,
      .variants = resolveVariants(options.variants, dimensions, assumptions)};
}

}  // namespace

std::string compile(const CompileOptions& options) {
  // The tools are found first, so that a missing one does not cost the time of a compile.
  const auto [target, reason] = chooseTarget(options.target);
  const Toolchain toolchain = findToolchain(target, options.target.nvcc);

  Graph graph = importModel(options.model, options.import);
  observe(options, "import", graph);
  checkPorts(graph);
  const PipelineOptions pipeline = pipelineFor(graph, options, target);
  const Plan plan = buildPlan(std::move(graph), pipeline);
  const Code code = generateCode(plan, target);
  const Library library = {plan, code, target, toolchain, options.library, options.externalWeights};

  StagedFiles outputs;
  if (!options.report.empty()) {
    writeFile(outputs.stage(options.report), generateReport(library, pipeline.variants));
  }
  if (!options.sourceFolder.empty()) {
    // Not staged: the source is most wanted when nvcc rejects it.
    const char* extension = std::holds_alternative<CudaTarget>(target) ? ".cu" : ".ll";
    writeFile(options.sourceFolder / (library.prefix() + extension), code.source);
  }
  link(library, outputs);
  outputs.commit();
  return summarise(library, pipeline.variants, reason);
}

}  // namespace salicon
