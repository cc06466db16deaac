#include "passes/pipeline.h"

#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {
namespace {

/// A graph on its way through the stages.
struct Stages {
  Graph graph;
  const PipelineOptions& options;

  /// For a pass that enters bodies itself.
  void runOnce(std::string_view name, const Pass& pass) {
    graph = pass(graph);
    if (options.observe) options.observe(name, graph);
  }

  void run(std::string_view name, const Pass& pass) {
    runOnce(name, [&](const Graph& in) { return applyEverywhere(in, pass); });
  }

  void prepare() {
    // Loops stack all that a backward pass might read, and most of it is dead.
    runOnce("prune-control-flow", pruneControlFlow);
    run("simplify", simplify);
    run("raise-composites", raiseComposites);
    runOnce("fold-channel-scales", foldChannelScales);
    // After raising, which tells a normalisation's root from any other, and before merging, which
    // keeps products of different precisions apart.
    if (options.precision != Precision::Model) runOnce("keep-fp32", keepSensitiveInFp32);
    run("pad-channels",
        [&](const Graph& in) { return padChannels(in, options.advisor, options.precision); });
    if (options.advisor.mergesProducts) run("merge-products", mergeProducts);
    // Rounding its transformed operands to 16 bits would lose too much.
    if (options.precision == Precision::Model || options.precision == Precision::TF32) {
      runOnce("winograd", [&](const Graph& in) { return applyWinograd(in, options.advisor); });
    }
  }

  void select() {
    // Which composites have a schedule depends on their precision.
    run("inline-composites", [&](const Graph& in) {
      return simplify(inlineComposites(setPrecision(in, options.precision), options.advisor));
    });
    run("integer-products",
        [&](const Graph& in) { return simplify(multiplyAsIntegers(in, options.advisor)); });
    if (options.hoists) {
      run("sink-from-loops", sinkFromLoops);
      run("hoist-from-loops", hoistFromLoops);
    }
    runOnce("prune-control-flow", pruneControlFlow);
    run("set-precision", [&](const Graph& in) { return setPrecision(in, options.precision); });
    run("select-schedules", [&](const Graph& in) { return selectSchedules(in, options.advisor); });
  }

  Graph finish() && {
    run("split-reductions", splitReductions);
    run("split-scans", splitScans);
    run("align-terms", [&](const Graph& in) { return alignTerms(in, options.advisor); });
    run("transpose-inputs", transposeInputs);
    run("pack-operands", packOperands);
    if (options.hoists) run("hoist-packing", hoistPacking);
    // Until here, work on weights has only been described. It is done once, scaling and packing
    // together. Nothing may simplify or fold after this: that would undo the packing.
    run("fold-constants", [&](const Graph& in) { return foldConstants(in, options.fold); });
    graph = packSubBytePorts(graph);
    run("pack-sub-bytes", packSubByteWeights);
    run("separate-storage", separateStorage);
    return std::move(graph);
  }
};

}  // namespace

Graph optimise(Graph graph, const PipelineOptions& options) {
  for (const Requirement& assumption : options.assumptions) graph.addRequirement(assumption);
  Stages stages{std::move(graph), options};
  stages.prepare();
  stages.select();
  return std::move(stages.graph);
}

Plan planOptimised(Graph graph, const Graph& general, const PipelineOptions& options) {
  Plan plan;
  plan.ports = portsOf(graph);
  std::vector<Expr> assumed;
  assumed.reserve(options.assumptions.size());
  for (const Requirement& assumption : options.assumptions) assumed.push_back(assumption.condition);
  plan.bounds = UpperBounds(std::move(assumed));

  // A variant starts from the general graph's choices, so that it reads the same packed weights.
  std::vector<Expr> guards;
  for (const auto& values : options.variants) {
    Expr& guard = guards.emplace_back(always());
    for (const auto& [dimension, value] : values) guard = both(guard, equal(dimension, value));
    const auto fix = [&](Expr symbol) {
      return values.contains(symbol) ? Expr(values.at(symbol)) : symbol;
    };
    Stages variant{substitute(general, fix), options};
    variant.select();
    plan.variants.push_back(std::move(variant).finish());
  }
  plan.graph = Stages{std::move(graph), options}.finish();

  buildSteps(plan, guards);
  placeBuffers(plan);
  return plan;
}

Plan buildPlan(Graph graph, const PipelineOptions& options) {
  const Graph general = optimise(std::move(graph), options);
  return planOptimised(copyOf(general), general, options);
}

}  // namespace salicon
