#include "tools/driver/training.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/glob.h"
#include "ir/error.h"
#include "ir/spelling.h"

namespace salicon {
namespace {

/// In the order of the file.
std::vector<Value> matchInitializers(const Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<Value> initializers;
  std::vector<std::string> names;
  for (Value node : graph.nodes()) {
    if (!node->as<Constant>() || node->origin.op != "Initializer" || !isFloat(node->dtype()))
      continue;
    initializers.push_back(node);
    names.push_back(node->origin.name);
  }
  names = matchNames("--gradients", patterns, names, "floating-point initializer");
  std::erase_if(initializers,
                [&](Value node) { return std::ranges::count(names, node->origin.name) == 0; });
  return initializers;
}

}  // namespace

std::vector<std::string> matchNames(std::string_view flag, const std::vector<std::string>& patterns,
                                    const std::vector<std::string>& names, std::string_view kind) {
  const auto matches = [](const std::string& pattern, const std::string& name) {
    return frontend::matchGlob(pattern, name).has_value();
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, std::bind_front(matches, pattern))) continue;
    constexpr size_t kMostNamed = 8;
    std::vector<std::string> listed = names;
    if (names.size() > kMostNamed) {
      listed.resize(kMostNamed);
      listed.push_back(fmt::format("and {} more", names.size() - kMostNamed));
    }
    refuse("{} '{}' matches no {}\n  the model has: {}{}", flag, pattern, kind,
           names.empty() ? "none" : fmt::to_string(fmt::join(listed, ", ")),
           didYouMean(pattern, names));
  }
  std::vector<std::string> matched;
  std::ranges::copy_if(names, std::back_inserter(matched), [&](const std::string& name) {
    return std::ranges::any_of(patterns,
                               [&](const std::string& pattern) { return matches(pattern, name); });
  });
  return matched;
}

Graph addTraining(Graph graph, const TrainingOptions& options, Precision precision) {
  if (options.loss) graph = addLoss(graph, *options.loss);
  if (options.step) {
    StepOptions step = *options.step;
    step.scalesLoss = precision == Precision::FP16 ||
                      std::ranges::count(graph.nodes(), DType::F16, &Node::dtype) > 0;
    return addStep(graph, step);
  }
  if (options.gradients.empty()) return graph;
  return addGradients(graph, matchInitializers(graph, options.gradients));
}

}  // namespace salicon
