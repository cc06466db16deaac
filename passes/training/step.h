#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "passes/training/optimizers.h"

namespace salicon {

/// After a step, no slice of a weight at one position of `axis` is longer than `norm`.
struct NormCap {
  double norm = 0;
  int axis = 0;
};

/// A step may be taken in two calls. The first adds to the sums of the gradients, as often as it is
/// made, and the second updates the weights by their mean.
enum class StepPart : uint8_t { Whole, Backward, Update };

struct StepOptions {
  const Optimizer* optimizer = nullptr;
  Settings settings;
  /// Bounds on the length of all gradients together, and on each of their elements.
  std::optional<double> clipNorm;
  std::optional<double> clipValue;
  /// These three are by the names of variables.
  std::set<std::string> trained;
  std::map<std::string, NormCap> caps;
  /// Settings in place of the common ones. Such an "lr" keeps its ratio to the step's own.
  std::map<std::string, Settings> ownSettings;
  StepPart part = StepPart::Whole;
  /// For a part: the graph's last output is the number of terms in the loss, which weighs a call.
  bool countsTerms = false;
  /// Whether gradients pass through F16, and so need a scale to keep them in its range.
  bool scalesLoss = false;
  /// The step's own variables are named "ENTRY/learning_rate", "ENTRY/exp_avg/WEIGHT" and so on.
  std::string entry;
};

/// Makes a run one step of training on the first output. The trained variables that the loss
/// depends on are replaced by their updates. If the loss or a gradient is not finite, or a Check
/// fails, no weight, statistic, optimiser's tensor or state of a fixed size changes.
///
/// The Backward part has the graph's inputs and outputs. The Update part has only the output
/// "loss", the mean over those calls.
Graph addStep(const Graph& graph, const StepOptions& options);

}  // namespace salicon
