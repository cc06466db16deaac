#include "tools/compiler/narrowing.h"

#include <algorithm>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "passes/canonical/passes.h"
#include "passes/quantization/fp16_range.h"
#include "tools/options/text.h"
#include "tools/options/usage_error.h"

namespace salicon {
namespace {

void checkNarrowing(const Graph& graph, const CompileOptions& options, const EntryOptions& entry) {
  const bool rounds = options.quantize || options.precision != Precision::Model;
  if (!entry.import.keptInFp32.empty() && !rounds && !roundsToInt8(graph)) {
    refuseUsage("--keep-fp32 leaves nodes out of --quantize or --precision, which is not given");
  }
  if (!options.quantize && !options.calibration) return;
  if (!rounds) refuseUsage("--calibrate is for --quantize or --precision, which is not given");
  for (const EntryOptions& each : options.entries) {
    if (!each.training.gradients.empty() || (each.training.step && options.calibration))
      refuseUsage(
          "--calibrate is for inference, and --quantize for that or for the weights that --train "
          "leaves");
  }
  if (options.calibration && options.entries.size() > 1)
    refuseUsage("--calibrate is for a library of one entry");
}

bool anySumsBytesInI16(const TargetRequest& request) {
  return std::ranges::any_of(chooseTarget(request).targets, [](const Target& target) {
    const auto* cpu = std::get_if<CpuTarget>(&target);
    return cpu && cpu->sumsBytesInI16();
  });
}

std::string describeFormats(const std::vector<QuantizedLayer>& layers) {
  if (layers.empty())
    return labelled("rounded", "nothing: no layer is of a kind that is quantised");
  std::map<std::string, std::pair<int, double>> totals;
  double all = 0;
  for (const QuantizedLayer& layer : layers) {
    ++totals[layer.format].first;
    totals[layer.format].second += static_cast<double>(layer.weights);
    all += static_cast<double>(layer.weights);
  }
  std::string text;
  for (const auto& [format, total] : totals) {
    text += labelled(text.empty() ? "rounded" : "",
                     fmt::format("{} layer{} to {} ({:.1f}%)", total.first,
                                 total.first == 1 ? "" : "s", format, 100 * total.second / all));
  }
  return text;
}

std::string describeKept(const std::vector<Origin>& kept) {
  constexpr size_t kMostListed = 6;
  if (kept.empty()) return "";
  std::vector<std::string> names;
  names.reserve(kept.size());
  for (const Origin& origin : kept) names.push_back(printable(toString(origin)));
  if (names.size() > kMostListed) {
    names.resize(kMostListed);
    names.push_back(fmt::format("and {} more", kept.size() - kMostListed));
  }
  return labelled("in fp32", wrapped(names));
}

}  // namespace

Graph narrow(Graph graph, const CompileOptions& options, const EntryOptions& entry,
             Narrowing* report) {
  checkNarrowing(graph, options, entry);
  const std::optional<StepOptions>& step = entry.training.step;
  if (!options.quantize && !options.calibration) return graph;
  if (step && step->part == StepPart::Update) return graph;
  if (options.onProgress) options.onProgress(options.calibration ? "calibrating" : "quantising");
  // So that a layer's weights are those that its kernel will read, batch normalisation included.
  graph = foldChannelScales(applyEverywhere(
      applyEverywhere(graph, step ? simplifyKeepingSlopes : simplify), raiseComposites));

  Narrowing done;
  Calibration* calibration = options.calibration.get();
  if (calibration && options.precision == Precision::FP16) {
    std::vector<Origin> kept;
    graph = keepOutOfRangeInFp32(graph, calibration->magnitudesOf(graph), kept);
    done.summary += describeKept(kept);
  }
  if (options.quantize) {
    QuantizeOptions how = *options.quantize;
    how.fixesMatmulRanges = !entry.import.decoder;
    how.sumsInI16 = anySumsBytesInI16(options.target);
    graph = quantize(graph, how,
                     calibration ? calibration->statisticsOf(graph) : std::span<const Statistics>(),
                     done.layers);
    done.summary += describeFormats(done.layers);
  }
  if (!report) return graph;
  if (const auto found =
          calibration ? calibration->differenceOf(graph, options.precision) : std::nullopt) {
    if (!std::isfinite(found->error)) {
      throw Error(ErrorCode::WrongResult,
                  "output '{}' of the rounded model is not finite on the samples", found->output)
          .withAdvice("saliconc verify with one of them, which names the nodes for --keep-fp32");
    }
    done.summary +=
        labelled("error", fmt::format("{:.1e} in '{}', relative, over {} run{} on this processor",
                                      found->error, printable(found->output), found->runs,
                                      found->runs == 1 ? "" : "s"));
  }
  *report = std::move(done);
  return graph;
}

std::string describeCostliest(std::vector<QuantizedLayer> layers) {
  constexpr size_t kMostListed = 5;
  if (layers.empty()) return "";
  std::ranges::stable_sort(layers, std::greater(), &QuantizedLayer::error);
  layers.resize(std::min(layers.size(), kMostListed));
  std::string text =
      "these layers add the most to their own results, and --keep-fp32 exempts one:\n";
  for (const QuantizedLayer& layer : layers) {
    text += fmt::format("  {:.1e}  {}: {}\n", layer.error, printable(toString(layer.origin)),
                        layer.format);
  }
  return text;
}

bool roundsToInt8(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](Value node) {
    return node->attributes.allowsInt8 ||
           std::ranges::any_of(bodiesOf(node->op),
                               [](const Graph* it) { return roundsToInt8(*it); });
  });
}

}  // namespace salicon
