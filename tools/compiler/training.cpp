#include "tools/compiler/training.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "frontend/boundary/glob.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"
#include "passes/canonical/passes.h"
#include "passes/memory_limit/slice_logits.h"
#include "passes/training/frozen_weights.h"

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

/// State is no output that the caller sees, and so stays.
Graph withOnlyLoss(const Graph& graph) {
  Graph result;
  Builder b(result);
  std::vector<Value> inputs;
  for (Value input : graph.inputs()) inputs.push_back(b.copy(input, {}));
  const std::vector<Value> values = inlineGraph(result, graph, inputs);
  bool isFirst = true;
  for (size_t i = 0; const auto& [name, value, replaces] : graph.outputs()) {
    if (replaces || std::exchange(isFirst, false)) result.addOutput(name, values[i], replaces);
    ++i;
  }
  return withoutRedundantNodes(result);
}

Graph stepOf(const Graph& graph, const TrainingOptions& options, Precision precision) {
  StepOptions step = options.step.value();
  step.scalesLoss = precision == Precision::FP16 ||
                    std::ranges::count(graph.nodes(), DType::F16, &Node::dtype) > 0;
  step.countsTerms = options.loss && step.part == StepPart::Backward;
  // Simplifying first looks rows up in a quantised table while that is still known for weights.
  Graph result = freezeWeights(simplifyKeepingSlopes(graph), step.trained);
  if (options.loss) result = addLoss(result, *options.loss, step.countsTerms);
  result = addStep(result, step);
  if (step.part != StepPart::Backward) requireNoDoubt(result, options);
  if (!options.returnsOnlyLoss) return result;
  return sliceLogits(withOnlyLoss(result));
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

std::set<std::string> variablesUpdatedBy(const Graph& step) {
  std::set<std::string> names;
  for (const auto& [name, value, replaces] : step.outputs()) {
    const Value old = replaces ? step.inputs()[*replaces] : value;
    if (old != value) names.insert(old->as<Input>()->name);
  }
  return names;
}

Graph addTraining(Graph graph, const TrainingOptions& options, Precision precision) {
  if (options.step) return stepOf(graph, options, precision);
  if (options.loss) graph = addLoss(graph, *options.loss);
  if (options.gradients.empty()) return graph;
  return addGradients(graph, matchInitializers(graph, options.gradients));
}

}  // namespace salicon
