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
};

/// Optimises an imported graph, fuses it into kernels and plans its memory.
Plan buildPlan(Graph graph, const PipelineOptions& options);

}  // namespace salicon
