#include "tools/compiler/training.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/boundary/glob.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

constexpr size_t kMostNamed = 8;

std::string listFew(std::vector<std::string> names) {
  if (const size_t count = names.size(); count > kMostNamed) {
    names.resize(kMostNamed);
    names.push_back(fmt::format("and {} more", count - kMostNamed));
  }
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

/// Patterns that match these names and none of the others. Many names share a pattern that leaves
/// out their numbers, as 'layers.*.mlp.weight' does.
std::set<std::string> patternsFor(const std::set<std::string>& names,
                                  const std::set<std::string>& others) {
  if (names.size() <= kMostNamed) return names;
  std::set<std::string> patterns;
  for (const std::string& name : names) {
    std::string pattern;
    for (const char letter : name) {
      const bool isDigit = letter >= '0' && letter <= '9';
      if (!isDigit || !pattern.ends_with('*')) pattern += isDigit ? '*' : letter;
    }
    const bool isTooWide = std::ranges::any_of(others, [&](const std::string& other) {
      return frontend::matchGlob(pattern, other).has_value();
    });
    patterns.insert(isTooWide ? name : pattern);
  }
  return patterns;
}

void requireNoDoubt(const Graph& step, const TrainingOptions& options) {
  std::vector<std::string> doubtful;
  std::ranges::set_intersection(variablesUpdatedBy(step), options.doubtful,
                                std::back_inserter(doubtful));
  if (doubtful.empty()) return;
  std::set<std::string> sure = options.step.value().trained;
  std::erase_if(sure, [&](const std::string& name) { return options.doubtful.contains(name); });
  const std::set<std::string> patterns =
      patternsFor(sure.empty() ? options.doubtful : sure, options.untrained);
  const Fix fix = {
      .options = {{"trainable", fmt::to_string(fmt::join(patterns, ","))}},
      .note = sure.empty() ? "that trains them all, so take out those that are fixed"
                           : "that trains the layers' own weights, so add those that are learnt"};
  throw Error(ErrorCode::CannotTrain, "the file does not say whether these are learnt or fixed: {}",
              listFew(doubtful))
      .withFixes({fix});
}

/// In the order of the file.
std::vector<Value> matchInitializers(const Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<Value> initializers;
  std::vector<std::string> names;
  for (Value node : graph.nodes()) {
    const auto* constant = node->as<Constant>();
    if (!constant || constant->parameter.empty() || !isFloat(node->dtype())) continue;
    initializers.push_back(node);
    names.push_back(constant->parameter);
  }
  names = matchNames("--gradients", patterns, names, "floating-point initializer");
  std::erase_if(initializers, [&](Value node) {
    return std::ranges::count(names, node->as<Constant>()->parameter) == 0;
  });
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
    throw Error(ErrorCode::OptionMismatch, "{} '{}' matches no {}\n  the model has: {}", flag,
                pattern, kind, listFew(names))
        .withNearestName(pattern, names);
  }
  std::vector<std::string> matched;
  std::ranges::copy_if(names, std::back_inserter(matched), [&](const std::string& name) {
    return std::ranges::any_of(patterns,
                               [&](const std::string& pattern) { return matches(pattern, name); });
  });
  return matched;
}

std::set<std::string> variablesUpdatedBy(const Graph& step) {
  std::set<std::string> names;
  for (const auto& [name, value, replaces] : step.outputs()) {
    const Value old = replaces ? step.inputs()[*replaces] : value;
    if (old != value) names.insert(old->as<Input>()->name);
  }
  return names;
}

Graph addTraining(Graph graph, const TrainingOptions& options, Precision precision) {
  if (options.loss) graph = addLoss(graph, *options.loss, options.classAxis);
  if (options.step) {
    StepOptions step = *options.step;
    step.scalesLoss = precision == Precision::FP16 ||
                      std::ranges::count(graph.nodes(), DType::F16, &Node::dtype) > 0;
    graph = addStep(graph, step);
    requireNoDoubt(graph, options);
    return graph;
  }
  if (options.gradients.empty()) return graph;
  return addGradients(graph, matchInitializers(graph, options.gradients));
}

}  // namespace salicon
