#include "tools/compiler/planning.h"

#include <algorithm>
#include <utility>

#include "backend/backend.h"
#include "backend/package/ports.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"
#include "ir/verify/verifier.h"
#include "passes/memory_limit/fit_module.h"
#include "tools/compiler/memory_limit.h"
#include "tools/compiler/plain_guards.h"
#include "tools/compiler/variables.h"
#include "tools/options/text.h"
#include "tools/report/model_description.h"

namespace salicon {
namespace {

void observe(const CompileOptions& options, std::string_view pass, AnyForm program) {
  if (options.afterPass) options.afterPass(pass, program);
  if (!options.verifyPasses) return;
  try {
    // The pipeline itself always checks the plan.
    std::visit(Overloaded{[](const Plan*) {}, [](const auto* form) { verify(*form); }}, program);
  } catch (const std::logic_error& error) {
    throw std::logic_error(fmt::format("after {}: {}", pass, error.what()));
  }
}

/// Adds a summary of each entry.
std::string describeZipMaps(const Graph& graph) {
  std::string text;
  for (const Output& output : graph.outputs()) {
    if (output.value->origin().op != "ZipMap") continue;
    text +=
        labelled("note", printable(output.name) +
                             " is the matrix that its ZipMap takes, with a column for each label");
  }
  return text;
}

Module importModule(const CompileOptions& options, EntrySummaries& entrySummaries) {
  Module module;
  for (const EntryOptions& entry : options.entries) {
    Narrowing narrowing;
    module.entries.push_back(forEntry(entry.name, options.entries.size(), [&] {
      return importEntry(options, entry, options.isDryRun ? nullptr : &narrowing);
    }));
    const Graph& graph = module.entries.back().graph;
    const std::optional<StepOptions>& step = entry.training.step;
    entrySummaries.push_back({.memoryLimit = options.memoryLimit,
                              .training = step ? describeUnreached(graph, *step) : "",
                              .narrowing = narrowing.summary,
                              .work = describeWork(graph),
                              .outputs = describeZipMaps(graph)});
  }
  if (options.verifyPasses) verify(module);
  return module;
}

MemoryLimit limitFor(int64_t bytes, const Target& target) {
  // About two microseconds of a few cores, and three of a GPU.
  const double launchCost = std::holds_alternative<CudaTarget>(target) ? 5e7 : 2e5;
  return {bytes, [&target](const Plan& plan) { return totalBytes(plan, target); }, launchCost};
}

Plan planWithinLimit(const Module& module, const CompileOptions& options, const Target& target,
                     EntrySummaries& entrySummaries) {
  const MemoryLimit limit = limitFor(options.memoryLimit.value(), target);
  std::variant<FittedPlan, Overrun> outcome =
      fitModule(module, pipelineFor(options, target), limit);
  if (const auto* overrun = std::get_if<Overrun>(&outcome)) {
    const EntryOptions& entry = options.entries[overrun->entry];
    const auto fits = [&](const CompileOptions& library, const EntryOptions& changed) {
      return canFit(importEntry(library, changed).graph, pipelineFor(library, target),
                    limitBeside(limit, overrun->besides));
    };
    forEntry(entry.name, options.entries.size(),
             [&] { throw explainOverrun(*overrun, options, target, fits); });
  }
  auto& [plan, trades] = std::get<FittedPlan>(outcome);
  for (size_t i = 0; i < trades.size(); ++i) {
    for (const Variant& wanted : module.entries[i].variants) {
      if (std::ranges::count(plan.entries[i].variants, wanted, &VariantPlan::values) != 0) continue;
      trades[i].push_back("no kernels of its own for --tune-for " + toString(wanted));
    }
    entrySummaries[i].trades = std::move(trades[i]);
  }
  return std::move(plan);
}

/// It comes after those of `--tune-for`, which may be narrower.
void addOneTokenVariant(Entry& decoder) {
  for (Expr dimension : decoder.graph.dimensions()) {
    const Variant oneToken{{dimension, 1}};
    if (dimension.name() == "tokens" && dimension.bounds().min == 1 &&
        std::ranges::count(decoder.variants, oneToken) == 0) {
      decoder.variants.push_back(oneToken);
    }
  }
}

Module copyOf(const Module& module) {
  Module copy;
  for (const auto& [name, graph, varyingShapes, variants] : module.entries) {
    copy.entries.push_back({name, copyOf(graph), varyingShapes, variants});
  }
  return copy;
}

/// Has the earlier plan serve the target too, if the target's own has the same kernels and calls.
bool extend(TargetPlan& earlier, const Target& target, const Code& code) {
  auto* served = std::get_if<CudaTarget>(&earlier.target);
  const auto* more = std::get_if<CudaTarget>(&target);
  if (!served || !more || served->isArchSpecific || more->isArchSpecific || earlier.code != code) {
    return false;
  }
  served->archs.push_back(more->archs.front());
  served->nextArch = more->nextArch;
  return true;
}

}  // namespace

Entry importEntry(const CompileOptions& options, const EntryOptions& entry, Narrowing* narrowing) {
  const TrainingOptions& training = entry.training;
  if (entry.import.decoder && (training.loss || training.step || !training.gradients.empty())) {
    refuse(ErrorCode::OptionMismatch,
           "--decoder is for inference, and cannot go with --loss, --train or --gradients");
  }
  VaryingShapes varyingShapes;
  Graph graph = importModel(entry.model, entry.import, &varyingShapes);
  graph = narrow(std::move(graph), options, entry, narrowing);
  graph = addTraining(std::move(graph), entry.training, options.precision);
  if (entry.import.slots > 1) {
    if (options.memoryLimit || !varyingShapes.empty()) {
      throw Error(ErrorCode::OptionMismatch,
                  "--slots cannot go with --memory-limit, nor with outputs whose rank varies")
          .withOption({"dim", "1..128", "tokens"}, "for a smaller arena");
    }
    graph = withSlots(graph, entry.import.slots);
  }
  graph = withPlainGuards(std::move(graph));
  checkPorts(graph);
  const Dimensions dimensions = dimensionsOf(graph, entry.import.dimensions);
  const std::vector<ShapeGuard> assumptions =
      resolveAssumptions(graph, entry.assumptions, dimensions);
  for (const ShapeGuard& each : assumptions) {
    graph.addShapeGuard({each.condition, each.message, /*isAssumed=*/true});
  }
  observe(options, "import", &graph);
  return {entry.name, std::move(graph), std::move(varyingShapes),
          resolveVariants(entry.variants, dimensions, assumptions)};
}

PipelineOptions pipelineFor(const CompileOptions& options, const Target& target) {
  TargetHooks hooks = hooksFor(target, options.callsCudnn);
  hooks.hasSizeClasses &= options.hasSizeClasses;
  if (options.tuning) {
    hooks.candidates = [&, untuned = hooks.candidates](const KernelRequest& request) {
      KernelCandidates candidates = untuned(request);
      // What was timed is the largest run.
      if (!request.beside) options.tuning->revise(target, request.group, candidates);
      return candidates;
    };
  }
  return {.precision = options.precision,
          .hooks = std::move(hooks),
          .observe = [&](std::string_view pass, AnyForm now) { observe(options, pass, now); }};
}

PlannedLibrary planLibrary(const CompileOptions& options, std::span<const Target> targets) {
  EntrySummaries described;
  Module module = importModule(options, described);
  PlannedLibrary library;
  for (const Entry& entry : module.entries) {
    for (LoraAdapter& each : findAdapters(entry.graph)) {
      const auto isSame = [&](const LoraAdapter& it) { return it.up.variable == each.up.variable; };
      if (std::ranges::none_of(library.adapters, isSame))
        library.adapters.push_back(std::move(each));
    }
  }
  for (const Target& target : targets) {
    EntrySummaries entrySummaries = described;
    // The last plan frees the imported weights as it packs them.
    Module own = &target == &targets.back() ? std::exchange(module, {}) : copyOf(module);
    if (options.entries.front().import.decoder && hooksFor(target, false).plansOneToken)
      addOneTokenVariant(own.entries.front());
    Plan plan;
    try {
      plan = options.memoryLimit ? planWithinLimit(own, options, target, entrySummaries)
                                 : buildPlan(std::move(own), pipelineFor(options, target));
    } catch (Error& error) {
      if (targets.size() > 1) error.diagnostic.message += "\n  that is for " + archName(target);
      throw;
    }
    if (options.onProgress) options.onProgress("generating kernels");
    Code code = generateCode(plan, target);
    if (!library.plans.empty() && extend(library.plans.back(), target, code)) continue;
    library.plans.push_back({target, std::move(plan), std::move(code)});
    library.entrySummaries.push_back(std::move(entrySummaries));
  }
  return library;
}

}  // namespace salicon
