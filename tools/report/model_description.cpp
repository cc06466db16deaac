#include "tools/report/model_description.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "backend/package/ports.h"
#include "frontend/outline.h"
#include "ir/plan/work.h"
#include "ir/support/error.h"
#include "ir/support/spelling.h"
#include "tools/options/text.h"

namespace salicon {
namespace {

/// At the largest shapes, with every iteration of a loop and the costlier branch of an If.
double mostFlopsOf(const Graph& graph) {
  double flops = 0;
  for (Value node : graph.nodes()) {
    if (node->foldable) continue;
    double inside = 0;
    for (const Graph* body : bodiesOf(node->op)) inside = std::max(inside, mostFlopsOf(*body));
    const auto* loop = node->as<Loop>();
    flops += inside * (loop ? static_cast<double>(loop->tripCount.bounds().max) : 1) +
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
std::vector<OptionValue> fixOpenDimensions(const ModelOutline& outline, ImportOptions& options) {
  std::vector<OptionValue> flags;
  std::set<std::string> bounded;
  for (const auto& [name, bounds] : options.dimensions) bounded.insert(name);
  for (const OutlinedTensor& input : outline.inputs) {
    if (!options.shapes.contains(input.name)) continue;
    for (const auto& [size, name] : input.shape.value_or(OutlinedShape())) bounded.insert(name);
  }
  for (const OutlinedTensor& input : outline.inputs) {
    if (options.shapes.contains(input.name) || options.constants.contains(input.name)) continue;
    if (!input.shape) flags.push_back({"shape", "AxBx...", input.name});
    std::vector<Interval> shape;
    bool lacksName = false;
    for (const auto& [size, name] : input.shape.value_or(OutlinedShape())) {
      if (!size && !name.empty() && bounded.insert(name).second) {
        const auto proven = outline.provenDimensions.find(name);
        const int64_t fixed = proven == outline.provenDimensions.end() ? 1 : proven->second;
        options.dimensions[name] = {fixed, fixed};
        flags.push_back({"dim", std::to_string(fixed), name});
      }
      lacksName |= !size && name.empty();
      const auto known = options.dimensions.find(name);
      shape.push_back(known != options.dimensions.end()
                          ? known->second
                          : Interval{size.value_or(1), size.value_or(1)});
    }
    if (!lacksName) continue;
    flags.push_back({"shape", formatShape(shape), input.name});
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

bool isLanguageModel(const ModelOutline& outline) {
  const auto anyStartsWith = [](const std::vector<OutlinedTensor>& ports, std::string_view word) {
    return std::ranges::any_of(ports, [&](const auto& it) { return it.name.starts_with(word); });
  };
  return anyStartsWith(outline.inputs, "input_ids") && anyStartsWith(outline.inputs, "past") &&
         !anyStartsWith(outline.inputs, "encoder");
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

  if (isLanguageModel(outline)) {
    text += labelled("to serve", "--decoder 2048\nwith the most tokens of context that you want");
  }
  ImportOptions fixed = options;
  const std::vector<OptionValue> flags = fixOpenDimensions(outline, fixed);
  if (!flags.empty()) {
    text += labelled("to bound", spellFlags(flags) +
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
    return text + labelled("refused", spellForCommandLine(error.diagnostic));
  }
}

}  // namespace salicon
