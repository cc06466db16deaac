#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/plan/target.h"
#include "passes/autodiff/gradients.h"
#include "passes/training/step.h"

namespace salicon {

struct TrainingOptions {
  /// `--loss`.
  std::optional<LossOptions> loss;
  /// `--loss-only`.
  bool returnsOnlyLoss = false;
  /// `--gradients`: patterns for the names of initializers.
  std::vector<std::string> gradients;
  /// `--train`, and the flags that go with it. What it trains is left to `chooseVariables`.
  std::optional<StepOptions> step;
  /// `--trainable`, `--max-norm` and `--group`, with their patterns.
  std::vector<std::string> trainable;
  std::vector<std::pair<std::string, NormCap>> caps;
  std::vector<std::pair<std::vector<std::string>, Settings>> groups;
  /// Those among the step's weights that may be fixed tables instead. The loss must not depend on
  /// them, which only the finished step shows.
  std::set<std::string> doubtful;
  /// Those, and all else that a suggested `--trainable` must not match.
  std::set<std::string> untrained;
};

/// Adds the loss, and the gradients or the step, that were asked for to an imported graph.
/// Throws Error if a pattern matches no floating-point initializer, or the step would train one
/// that is in doubt.
Graph addTraining(Graph graph, const TrainingOptions& options, Precision precision);

/// The names, with as few patterns as can stand for them: 'layers.*.mlp.weight' leaves out the
/// numbers, if that takes in none of the others.
std::set<std::string> patternsFor(const std::set<std::string>& names,
                                  const std::set<std::string>& others);

/// The variables that a step changes.
std::set<std::string> variablesUpdatedBy(const Graph& step);

/// The names that a flag's patterns match, in their own order. Throws Error if a pattern matches
/// none. `kind` says what they name.
std::vector<std::string> matchNames(std::string_view flag, const std::vector<std::string>& patterns,
                                    const std::vector<std::string>& names, std::string_view kind);

}  // namespace salicon
