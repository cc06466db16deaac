#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/plan/target_hooks.h"
#include "passes/memory_limit/sites.h"

// The changes to an optimised graph that may lower the peak of its plan.
namespace salicon {

struct Trade {
  /// How much a slice holds, for each choice from the thinnest up. Other trades have one choice.
  std::vector<int64_t> sizes = {1};
  /// The whole graph after the trade.
  std::function<Graph(int64_t size)> apply;
  std::function<std::string(int64_t size)> describe;
  bool slices = false;
};

struct PeakTrades {
  /// The same for the same place in each of a model's repeated layers.
  std::string likeness;
  /// They refer to the graph.
  std::vector<Trade> trades;
};

struct TradeOptions {
  const TargetHooks& hooks;
  /// Counts from 1, and marks a new loop.
  int number = 1;
  /// Tensors smaller than this are not worth a trade.
  int64_t leastBytes = 0;
};

/// Takes the batch through a training step a slice at a time, forwards and backwards together.
std::optional<Trade> accumulation(const Graph& graph, const TradeOptions& options);

/// `plan` is that of `sites.numbered()`.
PeakTrades tradesAtPeak(const Graph& graph, const Sites& sites, const Plan& plan,
                        const TradeOptions& options);

}  // namespace salicon
