#pragma once

#include <functional>
#include <string_view>

#include "ir/advisor.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace salicon {

struct PipelineOptions {
  Precision precision = Precision::Model;
  Advisor advisor;
  /// If set, sees the graph after each stage, to print or verify it.
  std::function<void(std::string_view stage, const Graph& graph)> observe;
  /// `--assume`: conditions on the dimensions that every run must meet, and that sizes rely on.
  std::vector<Requirement> assumptions;
  /// `--tune-for`: values of some dimensions. Each set gets kernels of its own.
  std::vector<std::map<Expr, int64_t, Expr::Order>> variants;
  /// Whether products are hoisted out of loops, which keeps their results for all turns.
  bool hoists = true;
  /// If set, computes the weights in place of the evaluator.
  std::function<Tensor(Value)> fold;
};

/// Optimises an imported graph, fuses it into kernels and plans its memory.
Plan buildPlan(Graph graph, const PipelineOptions& options);

/// The first half of that. Its graph has every kernel's schedule, and nothing packed or folded yet.
Graph optimise(Graph graph, const PipelineOptions& options);

/// The second half. The options' variants are made from `general`, which only they need.
Plan planOptimised(Graph graph, const Graph& general, const PipelineOptions& options);

}  // namespace salicon
