#include "passes/pipeline.h"

#include "passes/bufferize/check_plan.h"
#include "passes/bufferize/passes.h"
#include "passes/canonical/passes.h"
#include "passes/fusion/passes.h"
#include "passes/loops/passes.h"
#include "passes/lowering/passes.h"
#include "passes/precision/passes.h"
#include "passes/selection/passes.h"
#include "passes/selection/selection.h"

namespace salicon {

/// `add` for a pass that nothing else calls, and that so needs no header: this declares it.
#define ADD(name, pass)             \
  do {                              \
    Graph pass(const Graph& graph); \
    add(name, pass);                \
  } while (false)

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
  const auto addOnPartition = [&](std::string_view name, PartitionPass pass) {
    passes.push_back({name, phase, std::move(pass)});
  };
  const auto addOnPlan = [&](std::string_view name, PlanPass pass) {
    passes.push_back({name, phase, std::move(pass)});
  };
  const auto with = [](auto pass, auto... arguments) -> Pass {
    return [=](const Graph& graph) { return pass(graph, arguments...); };
  };
  const auto hooks = std::cref(options.hooks);
  const Precision precision = options.precision;

  // Loops stack all that a backward pass might read, and most of it is dead.
  addWhole("prune-control-flow", pruneControlFlow);
  if (!options.hooks.hasFloat8) add("expand-float8", expandFloat8);
  add("simplify", simplify);
  add("raise-composites", raiseComposites);
  ADD("group-heads", groupHeads);
  // Before slices are hoisted, which stop at a Check, and before the sequences are batched.
  add("fold-positions", foldPositions);
  // After raising, whose patterns it would cut through.
  addWhole("hoist-slices", hoistSlices);
  addWhole("fold-channel-scales", foldChannelScales);
  // After raising, which tells a normalisation's root from any other, and before merging, which
  // keeps matmuls of different precisions apart.
  if (precision != Precision::Model) addWhole("keep-fp32", keepSensitiveInFp32);
  add("pad-channels", with(padChannels, hooks, precision));
  if (options.hooks.mergesMatmuls) ADD("merge-matmuls", mergeMatmuls);
  // Rounding its transformed operands to 16 bits would lose too much.
  if (precision == Precision::Model || precision == Precision::TF32) {
    addWhole("winograd", with(applyWinograd, hooks));
  }

  // Last, since the passes before it know the patterns of one sequence.
  addWhole("batch-sequences", batchSequences);

  phase = Phase::Select;
  // Again, for what a variant's dimensions decide, such as that one query sees every key.
  add("fold-positions", foldPositions);
  // Which composites have a template depends on their precision.
  add("set-precision", with(setPrecision, precision));
  if (options.hooks.groupsScatters) add("group-scatters", groupScatters);
  // Grouping makes Sorts, and one that is inlined is a Loop of hundreds of launches.
  if (options.hooks.sortedRun > 0) add("split-sorts", with(splitSorts, hooks));
  add("inline-composites", with(inlineComposites, hooks));
  add("simplify", simplify);
  // Before the operands get their narrow types, which are not the same on both sides.
  ADD("orient-matmuls", orientMatmuls);
  ADD("split-matmuls", splitMatmuls);
  add("integer-matmuls", with(multiplyAsIntegers, hooks));
  add("float8-matmuls", with(multiplyAsFloat8, hooks));
  add("simplify", simplify);
  if (options.hoists) ADD("sink-from-loops", sinkFromLoops);
  if (options.hoists) ADD("hoist-from-loops", hoistFromLoops);
  addWhole("prune-control-flow", pruneControlFlow);
  // Again, for the contractions that the passes since have made.
  add("set-precision", with(setPrecision, precision));
  add("select-kernels", with(selectKernels, hooks));

  phase = Phase::Lower;
  ADD("separate-windows", separateWindows);
  ADD("split-reductions", splitReductions);
  ADD("split-scans", splitScans);
  add("align-k", with(alignK, hooks));
  ADD("transpose-inputs", transposeInputs);
  ADD("repeat-dequantising", repeatDequantising);
  add("pack-operands", packOperands);
  if (options.hoists) ADD("hoist-packing", hoistPacking);
  // Until here, work on weights has only been described. It is done once, scaling and packing
  // together. Nothing may simplify or fold after this: that would undo the packing.
  add("fold-constants", with(foldConstants, std::cref(options.folding)));
  addWhole("pack-sub-byte-ports", packSubBytePorts);
  ADD("pack-sub-byte-weights", packSubByteWeights);
  // Late, since other passes take an If's results to have the same shapes in both bodies.
  addWhole("sink-state-updates", sinkStateUpdates);
  addWhole("isolate-custom-operators", isolateCustomOperators);
  ADD("separate-storage", separateStorage);

  phase = Phase::Fuse;
  addOnPartition("fuse", [](Partition& it) { it.groups = fuse(it.graph); });
  addOnPartition("merge-launches",
                 [](Partition& it) { it.groups = mergeLaunches(it.graph, std::move(it.groups)); });
  addOnPartition("order-groups",
                 [](Partition& it) { it.groups = orderGroups(it.graph, std::move(it.groups)); });
  addOnPartition("choose-layouts", [](Partition& it) { it.layouts = chooseLayouts(it.graph); });
  addOnPartition("choose-storage-types",
                 [](Partition& it) { it.storageTypes = chooseStorageTypes(it.graph, it.groups); });
  // Last, since values share a buffer only if they are stored alike.
  addOnPartition("share-storage", shareStorage);

  phase = Phase::Bufferize;
  addOnPlan("build-steps", buildSteps);
  if (options.hooks.countsLoops) addOnPlan("add-loop-counters", addLoopCounters);
  addOnPlan("place-buffers", placeBuffers);

  phase = Phase::Finish;
  // Some templates look at addresses, which only now are known.
  addOnPlan("select-launch-kernels", [&](Plan& plan) { selectLaunchKernels(plan, options.hooks); });
  // After placement, since a workspace takes what the arena has free.
  if (options.hooks.externalCall) {
    addOnPlan("plan-external-calls",
              [&](Plan& plan) { planExternalCalls(plan, options.hooks, options.spareBytes); });
  }
  addOnPlan("check-plan", checkPlan);
  return passes;
}

namespace {

void apply(const PipelinePass& pass, Graph& graph) { graph = std::get<Pass>(pass.run)(graph); }

void apply(const PipelinePass& pass, FusedGraph& fused) {
  for (auto& [graph, partition] : fused.partitions()) std::get<PartitionPass>(pass.run)(partition);
}

void apply(const PipelinePass& pass, Plan& plan) { std::get<PlanPass>(pass.run)(plan); }

void runPhases(auto& program, Phase first, Phase last, const PipelineOptions& options) {
  for (const PipelinePass& pass : pipeline(options)) {
    if (pass.phase < first || pass.phase > last) continue;
    apply(pass, program);
    if (options.observe) options.observe(pass.name, &program);
  }
}

std::shared_ptr<const FusedGraph> lowerAndFuse(Graph graph, const PipelineOptions& options) {
  runPhases(graph, Phase::Lower, Phase::Lower, options);
  auto fused = std::make_shared<FusedGraph>(std::move(graph));
  runPhases(*fused, Phase::Fuse, Phase::Fuse, options);
  return fused;
}

}  // namespace

Graph optimize(Graph graph, const PipelineOptions& options) {
  runPhases(graph, Phase::Prepare, Phase::Select, options);
  return graph;
}

EntryPlan lowerEntry(Graph optimized, const PipelineOptions& options) {
  std::vector<Expr> assumed;
  for (const ShapeGuard& guard : optimized.shapeGuards()) {
    if (guard.isAssumed) assumed.push_back(guard.condition);
  }
  if (const auto chunks = Chunks::of(optimized); chunks && Sequences::of(optimized)) {
    assumed.push_back(lessEqual(elementCount(chunks->input->shape()), chunks->allTokens));
  }
  return {.ports = portsOf(optimized),
          .bounds = UpperBounds(std::move(assumed)),
          .fused = lowerAndFuse(std::move(optimized), options)};
}

VariantPlan lowerVariant(const Graph& general, const Variant& values,
                         const PipelineOptions& options) {
  Graph graph = substitute(reopenSelections(general), [&](Expr symbol) {
    return values.contains(symbol) ? Expr(values.at(symbol)) : symbol;
  });
  runPhases(graph, Phase::Select, Phase::Select, options);
  return {values, lowerAndFuse(std::move(graph), options)};
}

Plan bufferize(std::vector<EntryPlan> entries, const PipelineOptions& options) {
  Plan plan{.entries = std::move(entries)};
  runPhases(plan, Phase::Bufferize, Phase::Bufferize, options);
  return plan;
}

void finish(Plan& plan, const PipelineOptions& options) {
  runPhases(plan, Phase::Finish, Phase::Finish, options);
}

Plan buildPlan(Module module, const PipelineOptions& options) {
  std::vector<EntryPlan> entries;
  entries.reserve(module.entries.size());
  for (Entry& entry : module.entries) {
    entries.push_back(forEntry(entry.name, module.entries.size(), [&] {
      const Graph general = optimize(std::move(entry.graph), options);
      EntryPlan lowered = lowerEntry(copyOf(general), options);
      lowered.name = entry.name;
      lowered.varyingShapes = entry.varyingShapes;
      for (const Variant& values : entry.variants) {
        lowered.variants.push_back(lowerVariant(general, values, options));
      }
      return lowered;
    }));
  }
  Plan plan = bufferize(std::move(entries), options);
  finish(plan, options);
  return plan;
}

}  // namespace salicon
