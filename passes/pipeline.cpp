#include "passes/pipeline.h"

#include "passes/passes.h"

namespace salicon {

std::vector<PipelinePass> pipeline(const PipelineOptions& options) {
  std::vector<PipelinePass> passes;
  Phase phase = Phase::Prepare;
  // For a pass that enters the bodies of Ifs and Loops itself.
  const auto addWhole = [&](std::string_view name, Pass pass) {
    passes.push_back({name, phase, std::move(pass)});
  };
  const auto add = [&](std::string_view name, const Pass& pass) {
    addWhole(name, [pass](const Graph& graph) { return applyEverywhere(graph, pass); });
  };
  const auto with = [](auto pass, auto... arguments) -> Pass {
    return [=](const Graph& graph) { return pass(graph, arguments...); };
  };
  const auto hooks = std::cref(options.hooks);
  const Precision precision = options.precision;

  // Loops stack all that a backward pass might read, and most of it is dead.
  addWhole("prune-control-flow", pruneControlFlow);
  add("simplify", simplify);
  add("raise-composites", raiseComposites);
  addWhole("fold-channel-scales", foldChannelScales);
  // After raising, which tells a normalisation's root from any other, and before merging, which
  // keeps matmuls of different precisions apart.
  if (precision != Precision::Model) addWhole("keep-fp32", keepSensitiveInFp32);
  add("pad-channels", with(padChannels, hooks, precision));
  if (options.hooks.mergesMatmuls) add("merge-matmuls", mergeMatmuls);
  // Rounding its transformed operands to 16 bits would lose too much.
  if (precision == Precision::Model || precision == Precision::TF32) {
    addWhole("winograd", with(applyWinograd, hooks));
  }

  phase = Phase::Select;
  // Which composites have a schedule depends on their precision.
  add("set-precision", with(setPrecision, precision));
  add("inline-composites", with(inlineComposites, hooks));
  add("simplify", simplify);
  add("integer-matmuls", with(multiplyAsIntegers, hooks));
  add("simplify", simplify);
  if (options.hoists) add("sink-from-loops", sinkFromLoops);
  if (options.hoists) add("hoist-from-loops", hoistFromLoops);
  addWhole("prune-control-flow", pruneControlFlow);
  // Again, for the contractions that the passes since have made.
  add("set-precision", with(setPrecision, precision));
  add("select-schedules", with(selectSchedules, hooks));

  phase = Phase::Lower;
  add("split-reductions", splitReductions);
  add("split-scans", splitScans);
  add("align-k", with(alignK, hooks));
  add("transpose-inputs", transposeInputs);
  add("pack-operands", packOperands);
  if (options.hoists) add("hoist-packing", hoistPacking);
  // Until here, work on weights has only been described. It is done once, scaling and packing
  // together. Nothing may simplify or fold after this: that would undo the packing.
  add("fold-constants", with(foldConstants, std::cref(options.fold)));
  addWhole("pack-sub-byte-ports", packSubBytePorts);
  add("pack-sub-byte-weights", packSubByteWeights);
  add("separate-storage", separateStorage);
  return passes;
}

namespace {

Graph runPhases(Graph graph, Phase first, Phase last, const PipelineOptions& options) {
  for (const auto& [name, phase, run] : pipeline(options)) {
    if (phase < first || phase > last) continue;
    graph = run(graph);
    if (options.observe) options.observe(name, graph);
  }
  return graph;
}

}  // namespace

Graph optimize(Graph graph, const PipelineOptions& options) {
  for (const ShapeGuard& assumption : options.assumptions) graph.addShapeGuard(assumption);
  return runPhases(std::move(graph), Phase::Prepare, Phase::Select, options);
}

Plan planOptimized(Graph graph, const Graph& general, const PipelineOptions& options) {
  Plan plan;
  plan.ports = portsOf(graph);
  std::vector<Expr> assumed;
  assumed.reserve(options.assumptions.size());
  for (const ShapeGuard& assumption : options.assumptions) assumed.push_back(assumption.condition);
  plan.bounds = UpperBounds(std::move(assumed));

  // A variant starts from the general graph's choices, so that it reads the same packed weights.
  std::vector<Expr> guards;
  for (const auto& values : options.variants) {
    Expr& guard = guards.emplace_back(always());
    for (const auto& [dimension, value] : values) guard = both(guard, equal(dimension, value));
    const auto fix = [&](Expr symbol) {
      return values.contains(symbol) ? Expr(values.at(symbol)) : symbol;
    };
    plan.variants.push_back(
        runPhases(substitute(general, fix), Phase::Select, Phase::Lower, options));
  }
  plan.graph = runPhases(std::move(graph), Phase::Lower, Phase::Lower, options);

  buildSteps(plan, guards);
  placeBuffers(plan);
  return plan;
}

Plan buildPlan(Graph graph, const PipelineOptions& options) {
  const Graph general = optimize(std::move(graph), options);
  return planOptimized(copyOf(general), general, options);
}

}  // namespace salicon
