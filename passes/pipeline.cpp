#include "passes/pipeline.h"

#include "passes/passes.h"

namespace salicon {

Plan buildPlan(Graph graph, const PipelineOptions& options) {
  const auto stage = [&](std::string_view name, Graph result) {
    graph = std::move(result);
    if (options.observe) options.observe(name, graph);
  };

  stage("simplify", simplify(graph));
  stage("fold-channel-scales", foldChannelScales(graph));
  stage("inline-composites", simplify(inlineComposites(graph)));
  stage("set-precision", setPrecision(graph, options.precision));
  stage("select-schedules", selectSchedules(graph, options.choose));
  stage("transpose-inputs", transposeInputs(graph));
  stage("pack-operands", packOperands(graph));

  // Until here, work on weights has only been described. It is done once, scaling and packing
  // together. Nothing may simplify or fold after this: that would undo the packing.
  stage("fold-constants", foldConstants(graph));
  stage("separate-outputs", separateOutputs(graph));

  Plan plan{.graph = std::move(graph)};
  assignBuffers(plan, fuse(plan.graph), chooseLayouts(plan.graph));
  placeBuffers(plan);
  return plan;
}

}  // namespace salicon
