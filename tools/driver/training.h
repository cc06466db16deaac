#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/gradients/gradients.h"

namespace salicon {

struct TrainingOptions {
  /// `--loss`.
  std::optional<Loss> loss;
  /// `--gradients`: patterns for the names of initializers.
  std::vector<std::string> gradients;
};

/// Adds the loss and the gradients that were asked for to an imported graph.
/// Throws Error if a pattern matches no floating-point initializer.
Graph addTraining(Graph graph, const TrainingOptions& options);

}  // namespace salicon
