#include "tools/driver/training.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/glob.h"
#include "ir/error.h"

namespace salicon {
namespace {

/// In the order of the file.
std::vector<Value> chooseVariables(const Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<Value> initializers;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(initializers), [](Value node) {
    return node->as<Constant>() && node->origin.op == "Initializer" && isFloat(node->dtype());
  });
  const auto matches = [](const std::string& pattern, Value node) {
    return frontend::matchGlob(pattern, node->origin.name).has_value();
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(initializers, [&](Value node) { return matches(pattern, node); }))
      continue;
    constexpr size_t kMostNamed = 8;
    std::vector<std::string> names;
    names.reserve(initializers.size());
    for (Value node : initializers) names.push_back(node->origin.name);
    if (names.size() > kMostNamed) {
      names[kMostNamed] = fmt::format("and {} more", names.size() - kMostNamed);
      names.resize(kMostNamed + 1);
    }
    refuse("--gradients '{}' matches no floating-point initializer\n  the model has: {}", pattern,
           names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
  }
  std::erase_if(initializers, [&](Value node) {
    return std::ranges::none_of(patterns,
                                [&](const std::string& pattern) { return matches(pattern, node); });
  });
  return initializers;
}

}  // namespace

Graph addTraining(Graph graph, const TrainingOptions& options) {
  if (options.loss) graph = addLoss(graph, *options.loss);
  if (options.gradients.empty()) return graph;
  return addGradients(graph, chooseVariables(graph, options.gradients));
}

}  // namespace salicon
