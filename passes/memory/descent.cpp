#include "passes/memory/descent.h"

#include <algorithm>
#include <optional>

#include "ir/rewrite.h"
#include "passes/memory/stretch.h"
#include "passes/memory/trades.h"
#include "passes/memory/usage.h"

namespace salicon {
namespace {

constexpr int kMostTrades = 500;
constexpr size_t kMostThickened = 3;

int64_t peakHeld(const Draft& draft) { return std::ranges::max(draft.held); }

/// What a trade must free to be worth making, unless less is missing.
int64_t leastGainFor(const Draft& draft) {
  return std::max((draft.total - draft.fixed) / 32, draft.total / 2000);
}

Draft measure(Graph graph, const PipelineOptions& options, const MemoryLimit& limit,
              const std::string& indexName) {
  const Plan plan = planOptimised(copyOf(graph), {}, options);
  Draft draft{.graph = std::make_shared<Graph>(std::move(graph)),
              .total = limit.totalOf(plan),
              .cost = costOf(plan, limit.launchCost),
              .held = liveBytesOf(plan)};
  draft.fixed = draft.total - plan.arenaBytes;
  for (int64_t& bytes : draft.held) bytes += draft.fixed;
  draft.heldInLoop = peakHeld(draft);
  for (auto held = draft.held.begin(); const Step& step : plan.steps) {
    const auto* repeat = std::get_if<Repeat>(&step);
    if (repeat && !repeat->index.isConstant() && repeat->index.name() == indexName) {
      draft.heldInLoop = *std::max_element(held, held + repeat->steps + 1);
    }
    ++held;
  }
  return draft;
}

struct Attempt {
  Pick pick;
  Draft draft;
  /// How much less is held above the goal, summed over the steps.
  double gain = 0;
};

/// Chooses one trade.
class Round {
 public:
  Round(const Draft& draft, Aim aim, const PipelineOptions& options, const MemoryLimit& limit)
      : draft_(draft),
        aim_(aim),
        options_(options),
        limit_(limit),
        // The gaps that placement leaves must fit as well.
        goal_(aim == Aim::Smallest ? 0 : limit.bytes - (draft.total - peakHeld(draft))),
        least_(std::min(leastGainFor(draft), peakHeld(draft) - goal_)),
        indexName_(sliceIndexName(draft.trades.size() + 1)) {}

  std::optional<Draft> accumulate() {
    std::optional<Trade> trade = accumulation(*draft_.graph, tradeOptions());
    if (trade) peak_.trades.push_back(std::move(*trade));
    std::optional<Attempt> best = search();
    return best ? std::optional(accept(std::move(*best))) : std::nullopt;
  }

  std::optional<Draft> tradeAtPeak(Precedents& precedents) {
    const Sites sites(*draft_.graph);
    const Plan plan = planOptimised(copyOf(sites.numbered()), {}, options_);
    peak_ = tradesAtPeak(*draft_.graph, sites, plan, tradeOptions());
    const std::string likeness = peak_.likeness + std::to_string(peak_.trades.size());
    const auto found = precedents.find(likeness);
    std::optional<Attempt> best = found == precedents.end() ? std::nullopt : follow(found->second);
    if (!best) best = search();
    if (!best) return std::nullopt;
    precedents[likeness] = best->pick;
    return accept(std::move(*best));
  }

 private:
  TradeOptions tradeOptions() const { return {options_.advisor, indexName_, least_}; }

  Draft accept(Attempt attempt) const {
    const Trade& trade = peak_.trades[attempt.pick.trade];
    attempt.draft.trades = draft_.trades;
    attempt.draft.trades.push_back(trade.describe(trade.sizes[attempt.pick.size]));
    return std::move(attempt.draft);
  }

  double excessOf(const Draft& draft) const {
    // Aiming far below the peak favours long stretches, which leave little alive at their ends.
    const int64_t goal =
        aim_ == Aim::Smallest ? draft_.fixed + (peakHeld(draft_) - draft_.fixed) / 8 : goal_;
    double excess = 0;
    for (const int64_t held : draft.held) excess += std::max<double>(held - goal, 0);
    return excess;
  }

  /// Nothing if the trade does not help.
  std::optional<Attempt> attempt(Pick pick) const {
    const Trade& trade = peak_.trades[pick.trade];
    Draft after = measure(trade.apply(trade.sizes[pick.size]), options_, limit_, indexName_);
    const double gain = excessOf(draft_) - excessOf(after);
    const int64_t before = peakHeld(draft_);
    const bool lowers = trade.slices                 ? after.heldInLoop + least_ <= before
                        : after.fixed < draft_.fixed ? after.fixed + least_ <= draft_.fixed
                                                     : gain >= static_cast<double>(least_);
    if (!lowers || gain <= 0 || peakHeld(after) > before) return std::nullopt;
    return Attempt{pick, std::move(after), gain};
  }

  bool settlesPeak(const Attempt& attempt) const {
    return !peak_.trades[attempt.pick.trade].slices || attempt.draft.heldInLoop <= goal_;
  }

  /// The thickest slices that meet the goal, or that hold little more than the thinnest do.
  Attempt thicken(Attempt best) const {
    const int64_t floor = best.draft.heldInLoop;
    const int64_t most = settlesPeak(best) ? goal_ : floor + least_;
    const size_t trade = best.pick.trade;
    for (size_t end = peak_.trades[trade].sizes.size(); best.pick.size + 1 < end;) {
      const size_t middle = (best.pick.size + end) / 2;
      std::optional<Attempt> thicker = attempt({trade, middle});
      if (thicker && thicker->draft.heldInLoop <= most) {
        best = std::move(*thicker);
      } else {
        end = middle;
      }
    }
    return best;
  }

  /// The same trade, in thinner slices if the goal is now lower.
  std::optional<Attempt> follow(Pick pick) const {
    if (pick.size >= peak_.trades[pick.trade].sizes.size()) return std::nullopt;
    std::optional<Attempt> same = attempt(pick);
    if (!same || settlesPeak(*same) || pick.size == 0 || aim_ == Aim::Smallest) return same;
    std::optional<Attempt> thinnest = attempt({pick.trade, 0});
    return thinnest ? thicken(std::move(*thinnest)) : same;
  }

  std::optional<Attempt> search() const {
    std::vector<Attempt> attempts;
    for (size_t trade = 0; trade < peak_.trades.size(); ++trade) {
      if (std::optional<Attempt> thinnest = attempt({trade, 0})) {
        attempts.push_back(std::move(*thinnest));
      }
    }
    if (attempts.empty()) return std::nullopt;

    const auto settles = [&](const Attempt& each) { return settlesPeak(each); };
    if (aim_ == Aim::Cheapest && std::ranges::any_of(attempts, settles)) {
      std::erase_if(attempts, std::not_fn(settles));
    } else {
      constexpr double kNearly = 0.9;
      const double most = std::ranges::max_element(attempts, {}, &Attempt::gain)->gain;
      std::erase_if(attempts, [&](const Attempt& each) { return each.gain < kNearly * most; });
    }
    // Of trades that cost next to nothing, the one that frees the most is best.
    const double negligible = draft_.cost / 1000;
    const auto worth = [&](const Attempt& each) {
      return each.gain / std::max(each.draft.cost - draft_.cost, negligible);
    };
    std::ranges::stable_sort(attempts, std::greater{}, worth);
    attempts.resize(std::min(attempts.size(), kMostThickened));
    for (Attempt& each : attempts) each = thicken(std::move(each));
    return std::move(*std::ranges::max_element(attempts, {}, worth));
  }

  const Draft& draft_;
  Aim aim_;
  const PipelineOptions& options_;
  const MemoryLimit& limit_;
  int64_t goal_;
  int64_t least_;
  std::string indexName_;
  PeakTrades peak_;
};

}  // namespace

Draft draftOf(Graph optimised, const PipelineOptions& options, const MemoryLimit& limit) {
  return measure(std::move(optimised), options, limit, "");
}

std::optional<Draft> accumulate(const Draft& draft, Aim aim, const PipelineOptions& options,
                                const MemoryLimit& limit) {
  if (draft.total <= limit.bytes) return std::nullopt;
  return Round(draft, aim, options, limit).accumulate();
}

Draft descend(Draft draft, Aim aim, const PipelineOptions& options, const MemoryLimit& limit,
              double mostCost, Precedents& precedents) {
  Draft smallest = draft;
  for (int count = 0; smallest.total > limit.bytes && count < kMostTrades; ++count) {
    std::optional<Draft> next = Round(draft, aim, options, limit).tradeAtPeak(precedents);
    if (!next || next->cost > mostCost) break;
    draft = std::move(*next);
    if (draft.total < smallest.total) smallest = draft;
  }
  return smallest;
}

}  // namespace salicon
