#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

// What training adds to a model's graph, before any other pass sees it.
namespace salicon {

enum class Loss : uint8_t { MeanSquaredError, BinaryCrossEntropy, CrossEntropy };

/// Adds an input "target" and a first output "loss": the mean loss of the first output so far.
/// Where that is a sigmoid or a softmax, the loss is computed from the logits.
Graph addLoss(const Graph& graph, Loss loss);

/// Adds an output "NAME.grad" for each variable: the gradient of the first output, a scalar.
/// Variables are floating-point Constant nodes, and are named by their origins. Nothing is built
/// for a value that no variable reaches or that does not reach the loss. Throws Error, naming the
/// operator, if one between them has no gradient.
Graph addGradients(const Graph& graph, const std::vector<Value>& variables);

}  // namespace salicon
