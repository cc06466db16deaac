#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph/builder.h"

// What training adds to a model's graph, before any other pass sees it.
namespace salicon {

enum class Loss : uint8_t { MeanSquaredError, BinaryCrossEntropy, CrossEntropy };

struct LossOptions {
  Loss kind = Loss::MeanSquaredError;
  /// These three are for cross-entropy, as in PyTorch. A negative axis counts from the back.
  std::optional<int64_t> classAxis;
  int64_t ignoredTarget = -100;
  double smoothing = 0;
};

/// Adds an input "target" and a first output "loss": the mean loss of the first output so far.
/// Where that is a sigmoid or a softmax, the loss is computed from the logits. With `countsTerms`,
/// the last output is how many terms it is the mean of.
Graph addLoss(const Graph& graph, const LossOptions& loss, bool countsTerms = false);

/// Adds an output "NAME.grad" for each of these floating-point Constant nodes: the gradient of the
/// first output, a scalar. Nothing is built for a value that none of them reaches or that does not
/// reach the loss. Throws Error, naming the operator, if one between them has no gradient.
Graph addGradients(const Graph& graph, const std::vector<Value>& parameters);

struct Differentiated {
  std::vector<Value> outputs;
  /// For each input. Null for one that is not wanted, or that the loss does not depend on.
  std::vector<Value> gradients;
};

/// The same by some of the graph's inputs. It appends both passes to the builder's graph, where
/// `inputs` stand for the graph's own. The gradients are multiplied by `scale`, unless it is null.
Differentiated differentiate(Builder& b, const Graph& graph, const std::vector<Value>& inputs,
                             const std::vector<bool>& wanted, Value scale);

}  // namespace salicon
