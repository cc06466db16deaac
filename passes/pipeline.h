#pragma once

#include <functional>
#include <string_view>

#include "ir/graph/rewrite.h"
#include "ir/plan/plan.h"
#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

namespace salicon {

struct PipelineOptions {
  Precision precision = Precision::Model;
  TargetHooks hooks;
  /// If set, sees the graph after each stage, to print or verify it.
  std::function<void(std::string_view stage, const Graph& graph)> observe;
  /// `--assume`: conditions on the dimensions that every run must meet, and that sizes rely on.
  std::vector<ShapeGuard> assumptions;
  /// `--tune-for`: values of some dimensions. Each set gets kernels of its own.
  std::vector<std::map<Expr, int64_t, Expr::Order>> variants;
  /// Whether matmuls are hoisted out of loops, which keeps their results for all iterations.
  bool hoists = true;
  /// If set, computes the weights in place of the evaluator.
  std::function<Tensor(Value)> fold;
};

enum class Phase : uint8_t {
  /// On the model as it was written, with its composites.
  Prepare,
  /// Ends with every kernel's schedule. It runs again for each variant.
  Select,
  /// `--memory-limit` runs it for every trade that it tries, so it must be quick.
  Lower,
};

struct PipelinePass {
  std::string_view name;
  Phase phase;
  Pass run;
};

/// Every pass from a graph to a graph that these options call for, in order. They refer to the
/// options, which must outlive them.
std::vector<PipelinePass> pipeline(const PipelineOptions& options);

/// Optimises an imported graph, fuses it into kernels and plans its memory.
Plan buildPlan(Graph graph, const PipelineOptions& options);

/// The first half of that. Its graph has every kernel's schedule, and nothing packed or folded yet.
Graph optimize(Graph graph, const PipelineOptions& options);

/// The second half. The options' variants are made from `general`, which only they need.
Plan planOptimized(Graph graph, const Graph& general, const PipelineOptions& options);

}  // namespace salicon
