#include "passes/memory_limit/greedy_search.h"

#include <algorithm>
#include <optional>

#include "ir/graph/rewrite.h"
#include "passes/bufferize/usage.h"
#include "passes/memory_limit/tiled_region.h"
#include "passes/memory_limit/trades.h"

namespace salicon {
namespace {

constexpr int kMostTrades = 500;
constexpr size_t kMostThickened = 3;

int64_t peakHeld(const Candidate& candidate) { return std::ranges::max(candidate.held); }

/// What a trade must free to be worth making, unless less is missing.
int64_t leastGainFor(const Candidate& candidate) {
  return std::max((candidate.total - candidate.fixed) / 32, candidate.total / 2000);
}

Candidate measure(Graph graph, const PipelineOptions& options, const MemoryLimit& limit,
                  std::optional<int> trade) {
  const Plan plan = planTrial(copyOf(graph), options);
  Candidate candidate{.graph = std::make_shared<Graph>(std::move(graph)),
                      .total = limit.totalOf(plan),
                      .cost = costOf(plan, limit.launchCost),
                      .held = liveBytesOf(plan)};
  candidate.fixed = candidate.total - plan.arenaBytes;
  for (int64_t& bytes : candidate.held) bytes += candidate.fixed;
  candidate.heldInLoop = peakHeld(candidate);
  for (auto held = candidate.held.begin(); const Step& step : plan.steps) {
    const auto* repeat = std::get_if<LoopStep>(&step);
    if (repeat && trade && repeat->trade == trade) {
      candidate.heldInLoop = *std::max_element(held, held + repeat->steps + 1);
    }
    ++held;
  }
  return candidate;
}

struct Trial {
  Pick pick;
  Candidate candidate;
  /// How much less is held above the goal, summed over the steps.
  double gain = 0;
};

/// Chooses one trade.
class Round {
 public:
  Round(const Candidate& candidate, Aim aim, const PipelineOptions& options,
        const MemoryLimit& limit)
      : candidate_(candidate),
        aim_(aim),
        options_(options),
        limit_(limit),
        // The gaps that placement leaves must fit as well.
        goal_(aim == Aim::Smallest ? 0 : limit.bytes - (candidate.total - peakHeld(candidate))),
        least_(std::min(leastGainFor(candidate), peakHeld(candidate) - goal_)),
        number_(static_cast<int>(candidate.trades.size()) + 1) {}

  std::optional<Candidate> accumulate() {
    std::optional<Trade> trade = accumulation(*candidate_.graph, tradeOptions());
    if (trade) peak_.trades.push_back(std::move(*trade));
    std::optional<Trial> best = search();
    return best ? std::optional(accept(std::move(*best))) : std::nullopt;
  }

  std::optional<Candidate> tradeAtPeak(Precedents& precedents) {
    const Sites sites(*candidate_.graph);
    const Plan plan = planTrial(copyOf(sites.numbered()), options_);
    peak_ = tradesAtPeak(*candidate_.graph, sites, plan, tradeOptions());
    const std::string likeness = peak_.likeness + std::to_string(peak_.trades.size());
    const auto found = precedents.find(likeness);
    std::optional<Trial> best = found == precedents.end() ? std::nullopt : follow(found->second);
    if (!best) best = search();
    if (!best) return std::nullopt;
    precedents[likeness] = best->pick;
    return accept(std::move(*best));
  }

 private:
  TradeOptions tradeOptions() const { return {options_.hooks, number_, least_}; }

  Candidate accept(Trial attempt) const {
    const Trade& trade = peak_.trades[attempt.pick.trade];
    attempt.candidate.trades = candidate_.trades;
    attempt.candidate.trades.push_back(trade.describe(trade.sizes[attempt.pick.size]));
    return std::move(attempt.candidate);
  }

  double excessOf(const Candidate& candidate) const {
    // Aiming far below the peak favours long regions, which leave little alive at their ends.
    const int64_t goal = aim_ == Aim::Smallest
                             ? candidate_.fixed + (peakHeld(candidate_) - candidate_.fixed) / 8
                             : goal_;
    double excess = 0;
    for (const int64_t held : candidate.held) excess += std::max<double>(held - goal, 0);
    return excess;
  }

  /// Nothing if the trade does not help.
  std::optional<Trial> attempt(Pick pick) const {
    const Trade& trade = peak_.trades[pick.trade];
    Candidate after = measure(trade.apply(trade.sizes[pick.size]), options_, limit_, number_);
    const double gain = excessOf(candidate_) - excessOf(after);
    const int64_t before = peakHeld(candidate_);
    const bool lowers = trade.slices                     ? after.heldInLoop + least_ <= before
                        : after.fixed < candidate_.fixed ? after.fixed + least_ <= candidate_.fixed
                                                         : gain >= static_cast<double>(least_);
    if (!lowers || gain <= 0 || peakHeld(after) > before) return std::nullopt;
    return Trial{pick, std::move(after), gain};
  }

  bool meetsGoal(const Trial& attempt) const {
    return !peak_.trades[attempt.pick.trade].slices || attempt.candidate.heldInLoop <= goal_;
  }

  /// The thickest slices that meet the goal, or that hold little more than the thinnest do.
  Trial thicken(Trial best) const {
    const int64_t floor = best.candidate.heldInLoop;
    const int64_t most = meetsGoal(best) ? goal_ : floor + least_;
    const size_t trade = best.pick.trade;
    for (size_t end = peak_.trades[trade].sizes.size(); best.pick.size + 1 < end;) {
      const size_t middle = (best.pick.size + end) / 2;
      std::optional<Trial> thicker = attempt({trade, middle});
      if (thicker && thicker->candidate.heldInLoop <= most) {
        best = std::move(*thicker);
      } else {
        end = middle;
      }
    }
    return best;
  }

  /// The same trade, in thinner slices if the goal is now lower.
  std::optional<Trial> follow(Pick pick) const {
    if (pick.size >= peak_.trades[pick.trade].sizes.size()) return std::nullopt;
    std::optional<Trial> same = attempt(pick);
    if (!same || meetsGoal(*same) || pick.size == 0 || aim_ == Aim::Smallest) return same;
    std::optional<Trial> thinnest = attempt({pick.trade, 0});
    return thinnest ? thicken(std::move(*thinnest)) : same;
  }

  std::optional<Trial> search() const {
    std::vector<Trial> attempts;
    for (size_t trade = 0; trade < peak_.trades.size(); ++trade) {
      if (std::optional<Trial> thinnest = attempt({trade, 0})) {
        attempts.push_back(std::move(*thinnest));
      }
    }
    if (attempts.empty()) return std::nullopt;

    const auto suffices = [&](const Trial& each) { return meetsGoal(each); };
    if (aim_ == Aim::Cheapest && std::ranges::any_of(attempts, suffices)) {
      std::erase_if(attempts, std::not_fn(suffices));
    } else {
      constexpr double kNearly = 0.9;
      const double most = std::ranges::max_element(attempts, {}, &Trial::gain)->gain;
      std::erase_if(attempts, [&](const Trial& each) { return each.gain < kNearly * most; });
    }
    // Of trades that cost next to nothing, the one that frees the most is best.
    const double negligible = candidate_.cost / 1000;
    const auto worth = [&](const Trial& each) {
      return each.gain / std::max(each.candidate.cost - candidate_.cost, negligible);
    };
    std::ranges::stable_sort(attempts, std::greater{}, worth);
    attempts.resize(std::min(attempts.size(), kMostThickened));
    for (Trial& each : attempts) each = thicken(std::move(each));
    return std::move(*std::ranges::max_element(attempts, {}, worth));
  }

  const Candidate& candidate_;
  Aim aim_;
  const PipelineOptions& options_;
  const MemoryLimit& limit_;
  int64_t goal_;
  int64_t least_;
  int number_;
  PeakTrades peak_;
};

}  // namespace

Candidate candidateOf(Graph optimized, const PipelineOptions& options, const MemoryLimit& limit) {
  return measure(std::move(optimized), options, limit, std::nullopt);
}

std::optional<Candidate> accumulate(const Candidate& candidate, Aim aim,
                                    const PipelineOptions& options, const MemoryLimit& limit) {
  if (candidate.total <= limit.bytes) return std::nullopt;
  return Round(candidate, aim, options, limit).accumulate();
}

Candidate searchGreedily(Candidate candidate, Aim aim, const PipelineOptions& options,
                         const MemoryLimit& limit, double mostCost, Precedents& precedents) {
  Candidate smallest = candidate;
  for (int count = 0; smallest.total > limit.bytes && count < kMostTrades; ++count) {
    std::optional<Candidate> next = Round(candidate, aim, options, limit).tradeAtPeak(precedents);
    if (!next || next->cost > mostCost) break;
    candidate = std::move(*next);
    if (candidate.total < smallest.total) smallest = candidate;
  }
  return smallest;
}

}  // namespace salicon
