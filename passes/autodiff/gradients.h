#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph/builder.h"

// What training adds to a model's graph, before any other pass sees it.
namespace salicon {

enum class Loss : uint8_t { MeanSquaredError, BinaryCrossEntropy, CrossEntropy };

/// Adds an input "target" and a first output "loss": the mean loss of the first output so far.
/// Where that is a sigmoid or a softmax, the loss is computed from the logits.
/// `classAxis` is for cross-entropy, and counts from the back if it is negative.
Graph addLoss(const Graph& graph, Loss loss, std::optional<int64_t> classAxis = std::nullopt);

/// Adds an output "NAME.grad" for each variable: the gradient of the first output, a scalar.
/// Variables are floating-point Constant nodes, and are named by their origins. Nothing is built
/// for a value that no variable reaches or that does not reach the loss. Throws Error, naming the
/// operator, if one between them has no gradient.
Graph addGradients(const Graph& graph, const std::vector<Value>& variables);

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
