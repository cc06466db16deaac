#include "tools/driver/description.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "backend/link/ports.h"
#include "frontend/outline.h"
#include "ir/error.h"
#include "ir/work.h"
#include "passes/memory/usage.h"
#include "tools/driver/text.h"

namespace salicon {
namespace {

/// At the largest shapes, with every turn of a loop and the costlier branch of an If.
double mostFlopsOf(const Graph& graph) {
  double flops = 0;
  for (Value node : graph.nodes()) {
    if (node->foldable) continue;
    double inside = 0;
    for (const Graph* body : bodiesOf(node->op)) inside = std::max(inside, mostFlopsOf(*body));
    const auto* loop = node->as<Loop>();
    flops += inside * (loop ? static_cast<double>(loop->turns.bounds().max) : 1) +
             static_cast<double>(flopsOf(Group{.nodes = {node}}).bounds().max);
  }
  return flops;
}

std::string describeOperators(const ModelOutline& outline) {
  std::vector<std::pair<std::string, int>> counts(outline.operators.begin(),
                                                  outline.operators.end());
  std::ranges::stable_sort(counts, std::greater{}, &std::pair<std::string, int>::second);
  std::vector<std::string> items;
  items.reserve(counts.size());
  for (const auto& [name, count] : counts) items.push_back(fmt::format("{} {}", count, name));
  return labelled("nodes", wrapped(items));
}

/// Fixes at 1 what the options leave open, and returns the flags that would do the same.
std::vector<std::string> fixOpenDimensions(const ModelOutline& outline, ImportOptions& options) {
  std::vector<std::string> flags;
  std::set<std::string> bounded;
  for (const auto& [name, bounds] : options.dimensions) bounded.insert(name);
  for (const OutlinedTensor& input : outline.inputs) {
    if (!options.shapes.contains(input.name)) continue;
    for (const auto& [size, name] : input.shape.value_or(OutlinedShape())) bounded.insert(name);
  }
  for (const OutlinedTensor& input : outline.inputs) {
    if (options.shapes.contains(input.name) || options.constants.contains(input.name)) continue;
    if (!input.shape) flags.push_back("--shape " + shellWord(input.name + "=AxBx..."));
    std::vector<Interval> shape;
    bool lacksName = false;
    for (const auto& [size, name] : input.shape.value_or(OutlinedShape())) {
      if (!size && !name.empty() && bounded.insert(name).second) {
        options.dimensions[name] = {1, 1};
        flags.push_back("--dim " + shellWord(name + "=1"));
      }
      lacksName |= !size && name.empty();
      const auto known = options.dimensions.find(name);
      shape.push_back(known != options.dimensions.end()
                          ? known->second
                          : Interval{size.value_or(1), size.value_or(1)});
    }
    if (!lacksName) continue;
    flags.push_back("--shape " + shellWord(input.name + "=" + formatShape(shape)));
    options.shapes[input.name] = std::move(shape);
  }
  return flags;
}

std::string describe(const OutlinedTensor& tensor) {
  if (!tensor.shape) return fmt::format("{}: {} of unknown rank", tensor.name, tensor.type);
  std::vector<std::string> extents;
  for (const auto& [size, name] : *tensor.shape) {
    extents.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  }
  return fmt::format("{}: [{}] {}", tensor.name, fmt::join(extents, ", "), tensor.type);
}

std::vector<std::string> flagsOfEntry(const CompileOptions& options) {
  std::vector<std::string> flags = options.training.flags;
  const auto add = [&](std::string_view flag, const std::string& value) {
    flags.push_back(fmt::format("{} {}", flag, shellWord(value)));
  };
  const ImportOptions& import = options.import;
  for (const auto& [name, bounds] : import.dimensions)
    add("--dim", name + "=" + formatBounds(bounds));
  for (const auto& [name, shape] : import.shapes) add("--shape", name + "=" + formatShape(shape));
  for (const auto& [name, tensor] : import.constants) add("--const", name + "=...");
  for (const auto& [output, input] : import.state)
    add("--state", fmt::format("{}={}", output, input));
  for (const auto& [ports, dtype] : import.portTypes)
    add("--io-type", ports + (dtype == DType::F16    ? "=fp16"
                              : dtype == DType::BF16 ? "=bf16"
                                                     : "=fp32"));
  for (const std::string& name : import.outputs) add("--output", name);
  for (const std::string& pattern : import.keptInFp32) add("--keep-fp32", pattern);
  for (const std::string& condition : options.assumptions) add("--assume", condition);
  for (const NamedValues& variant : options.variants) {
    std::vector<std::string> values;
    for (const auto& [name, value] : variant) values.push_back(fmt::format("{}={}", name, value));
    add("--tune-for", fmt::to_string(fmt::join(values, ",")));
  }
  return flags;
}

std::vector<std::string> flagsOf(const CompileOptions& options, const Target& target) {
  std::vector<std::string> flags = {fmt::format("--target {}", targetName(target)),
                                    "--arch " + archName(target)};
  std::ranges::copy(flagsOfEntry(options), std::back_inserter(flags));
  const auto add = [&](std::string_view flag, const std::string& value) {
    flags.push_back(fmt::format("{} {}", flag, shellWord(value)));
  };
  if (options.precision != Precision::Model) {
    add("--precision", options.precision == Precision::TF32   ? "tf32"
                       : options.precision == Precision::FP16 ? "fp16"
                                                              : "bf16");
  }
  if (options.memoryLimit) add("--memory-limit", fmt::format("{}B", *options.memoryLimit));
  if (options.externalWeights) add("--weights", "external");
  for (const CompileOptions& entry : options.entries) {
    add("--entry", entry.entry);
    std::ranges::copy(flagsOfEntry(entry), std::back_inserter(flags));
  }
  return flags;
}

std::string listLaunches(const Entry& entry) {
  std::string text = fmt::format("\n{:>10}  kernel: nodes\n", "alive");
  const std::vector<int64_t> live = liveBytesOf(entry.plan);
  std::vector<std::string> within;
  for (const LaunchSite& site : launchSitesOf(entry.plan)) {
    std::vector<std::string> now = site.within;
    if (site.variant) now.insert(now.begin(), fmt::format("variant {}", *site.variant + 1));
    for (size_t depth = std::ranges::mismatch(now, within).in1 - now.begin(); depth < now.size();
         ++depth) {
      text += fmt::format("{:{}}{}\n", "", 12 + 2 * depth, now[depth]);
    }
    within = std::move(now);
    text += fmt::format("{:>10}  {:{}}{}: {}\n", formatBytes(live[site.step]), "",
                        2 * within.size(), entry.calls[site.step].symbol,
                        describeNodes(std::get<Launch>(entry.plan.steps[site.step]).group));
  }
  return text;
}

}  // namespace

std::string describeWork(const Graph& graph) {
  const bool varies =
      !graph.dimensions().empty() || std::ranges::any_of(graph.nodes(), [](Value it) {
        return it->hasBodies() || it->as<BindDim>();
      });
  return labelled("work", fmt::format("{} a run{}", formatFlops(mostFlopsOf(graph)),
                                      varies ? ", at most" : ""));
}

std::string describeModel(const std::filesystem::path& path, const ImportOptions& options) {
  const ModelOutline outline = outlineModel(path);
  std::string text = fmt::format("{}: an ONNX model of opset {}{}\n", path.string(), outline.opset,
                                 outline.producer.empty() ? "" : ", from " + outline.producer);
  for (const OutlinedTensor& input : outline.inputs) text += labelled("input", describe(input));
  for (const OutlinedTensor& output : outline.outputs) text += labelled("output", describe(output));
  text += describeOperators(outline);
  text += labelled("weights", formatBytes(outline.weightsBytes) + " in the file");

  ImportOptions fixed = options;
  const std::vector<std::string> flags = fixOpenDimensions(outline, fixed);
  if (!flags.empty()) {
    text += labelled("to bound", fmt::to_string(fmt::join(flags, " ")) +
                                     "\nwith your sizes for the 1s, or ranges such as 1..32. The "
                                     "lines below are for the 1s");
  }
  try {
    const Graph graph = importModel(path, fixed);
    for (const Port& port : portsOf(graph)) {
      if (!port.isInput) text += labelled("gives", port.name + ": " + describeType(port));
    }
    return text + describeWork(graph);
  } catch (const Error& error) {
    return text + labelled("refused", error.what());
  }
}

std::string describeLibrary(const Library& library, const Tailorings& tailorings,
                            const CompileOptions& options) {
  std::string launches;
  for (size_t i = 0; const Entry& entry : library.entries) {
    if (library.entries.size() > 1) launches += "\n" + labelled("entry", entry.name);
    launches += tailorings[i++].work + listLaunches(entry);
  }
  const int cuda = library.toolchain.cudaVersion;
  const bool isCuda = std::holds_alternative<CudaTarget>(library.target);
  return labelled(
             "built by",
             "saliconc " SALICON_VERSION +
                 (isCuda ? fmt::format(" and CUDA {}.{}", cuda / 1000, cuda % 1000 / 10) : "")) +
         labelled("with", fmt::to_string(fmt::join(flagsOf(options, library.target), " "))) +
         labelled("target",
                  fmt::format("{} {}", targetName(library.target), archName(library.target))) +
         describeContents(library, tailorings) + launches;
}

}  // namespace salicon
