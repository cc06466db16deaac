#pragma once

#include <map>
#include <memory>
#include <optional>

#include "passes/memory_limit/fit.h"

// Makes trades at the peak, one after another, until a graph's plan fits. Each trade that is
// considered is planned in full, so the search relies on no estimate of memory.
namespace salicon {

/// An optimised graph, the trades that led to it, and what its plan takes.
struct Candidate {
  std::shared_ptr<const Graph> graph;
  std::vector<std::string> trades;
  int64_t total = 0;
  double cost = 0;
  /// What is held whatever the step: all of the total but the arena.
  int64_t fixed = 0;
  /// For each step, `fixed` and what is alive there.
  std::vector<int64_t> held;
  /// The most of that in the loop that the last trade made.
  int64_t heldInLoop = 0;
};

enum class Aim : uint8_t {
  /// Each trade frees the most for what it costs.
  Cheapest,
  /// Each trade frees about as much as any can. Early trades then leave room for later ones.
  Broadest,
  /// The same without regard to the limit, so the way taken is the same for every limit.
  Smallest,
};

/// A trade, by its position among those at a peak, with one of its sizes.
struct Pick {
  size_t trade = 0;
  size_t size = 0;
};

/// What was chosen at each kind of peak. A like one, in another layer or another search, is given
/// the same trade without a search.
using Precedents = std::map<std::string, Pick>;

Candidate candidateOf(Graph optimized, const PipelineOptions& options, const MemoryLimit& limit);

/// A training step with its gradients summed over slices of the batch. Nothing if the candidate
/// fits, is no such step, or gains nothing because samples mix.
std::optional<Candidate> accumulate(const Candidate& candidate, Aim aim,
                                    const PipelineOptions& options, const MemoryLimit& limit);

/// The first candidate on the way that fits, or else the smallest. It gives up above `mostCost`.
Candidate searchGreedily(Candidate candidate, Aim aim, const PipelineOptions& options,
                         const MemoryLimit& limit, double mostCost, Precedents& precedents);

}  // namespace salicon
