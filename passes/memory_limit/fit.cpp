// Winograd's algorithm, hoisting and split sums are decided as the graph is optimised, so each
// choice of them is a *start* of its own. From each start, trades at the peak follow.
#include "passes/memory_limit/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "ir/graph/rewrite.h"
#include "passes/memory_limit/folded_constants.h"
#include "passes/memory_limit/greedy_search.h"
#include "passes/selection/selection.h"

namespace salicon {
namespace {

constexpr double kAnyCost = std::numeric_limits<double>::infinity();
/// A plan that is slower than another by no more than this is not worth a further search.
constexpr double kNearlyFree = 1.05;

/// Orders convolutions by what Winograd's algorithm saves for each byte that it adds to the
/// filters, which goes by the positions that a filter is applied at. The name only tells them
/// apart.
struct Merit {
  int64_t positions = 0;
  int64_t filterBytes = 0;
  std::string name;
  auto operator<=>(const Merit&) const = default;
};

Merit meritOf(Value convolution) {
  Shape positions = convolution->shape();
  positions[1] = 1;
  return {elementCount(positions).bounds().max, maxBytes(convolution->operands[1]->type),
          convolution->origin().name};
}

struct Start {
  bool hoists = true;
  /// Convolutions of no more merit than this do without Winograd's algorithm.
  std::optional<Merit> direct;
  /// Whether several blocks may share a sum, whose parts then need a workspace.
  bool splits = true;
};

struct Attempt {
  Start start;
  /// The graph before any trade at the peak, from which variants are made.
  std::shared_ptr<const Graph> optimized;
  Candidate candidate;
};

class Search {
 public:
  Search(const Graph& graph, const PipelineOptions& options, const MemoryLimit& limit)
      : graph_(graph), given_(options), quiet_(options), limit_(limit) {
    given_.folding = {[this](Value value) { return folded_.fold(value); }};
    quiet_.folding = {[this](Value value) { return folded_.standIn(value); },
                      /*recordsRecipes=*/false};
    quiet_.observe = nullptr;
  }

  Attempt fastest() {
    std::optional<Attempt> best;
    improve(best, 0);
    // A lean start needs few trades, and its cost then cuts the longer searches short.
    constexpr int kMostMisses = 2;
    for (int index = std::ssize(starts_) - 1, misses = 0; index > 0 && misses < kMostMisses;
         --index) {
      if (best && kNearlyFree * begin(index).candidate.cost >= best->candidate.cost) continue;
      misses = improve(best, index) ? 0 : misses + 1;
      if (!best) break;
    }
    return best ? *best : smallest();
  }

  Attempt leanest() {
    begin(0);
    return begin(starts_.size() - 1);
  }

  /// Takes the same way whatever the limit, and stops where that is met.
  Attempt smallest() {
    Attempt attempt = leanest();
    Candidate& candidate = attempt.candidate;
    const PipelineOptions options = optionsFor(attempt.start, quiet_);
    candidate = accumulate(candidate, Aim::Smallest, options, limit_).value_or(candidate);
    candidate = searchGreedily(candidate, Aim::Smallest, options, limit_, kAnyCost,
                               precedents_[Aim::Smallest]);
    // Where no long region helps any more, short steps may.
    for (MemoryLimit step = limit_; candidate.total > limit_.bytes;) {
      step.bytes = candidate.total - (candidate.total - candidate.fixed) / 5 - 1;
      for (const Aim aim : {Aim::Cheapest, Aim::Broadest}) {
        Precedents none;
        candidate = searchGreedily(candidate, aim, options, step, kAnyCost, none);
      }
      if (candidate.total > step.bytes ||
          candidate.total - candidate.fixed < candidate.total / 1000)
        break;
    }
    return attempt;
  }

  FittedEntry lower(const Attempt& chosen, const std::vector<Variant>& variants) {
    const PipelineOptions options = optionsFor(chosen.start, given_);
    if (options.observe) {
      optimize(copyOf(graph_), options);
      options.observe("fit-memory-limit", chosen.candidate.graph.get());
    }
    FittedEntry fitted{lowerEntry(copyOf(*chosen.candidate.graph), options),
                       chosen.candidate.trades};
    if (!chosen.start.splits && hasUnsplit_) {
      fitted.trades.emplace_back(
          "no sums shared among blocks and no int8 blocks, which need a workspace");
    }
    for (const Variant& values : variants) {
      fitted.entry.variants.push_back(lowerVariant(*chosen.optimized, values, options));
      if (limit_.totalOf(bufferize({fitted.entry}, quiet_)) > limit_.bytes) {
        fitted.entry.variants.pop_back();
      }
    }
    return fitted;
  }

 private:
  PipelineOptions optionsFor(const Start& start, PipelineOptions options) {
    if (!start.splits) {
      options.hooks.candidates = [this, ask = options.hooks.candidates](const KernelRequest& it) {
        const auto hasWorkspace = [](const KernelCandidate& each) {
          return !each.needs.workspaces.empty();
        };
        KernelCandidates candidates = ask(it);
        const KernelCandidate* best = bestOf(candidates);
        hasUnsplit_ |= best && hasWorkspace(*best);
        std::erase_if(candidates, hasWorkspace);
        return candidates;
      };
    }
    options.hoists = start.hoists;
    options.hooks.winogradTile = [start, ask = options.hooks.winogradTile](Value convolution) {
      return start.direct < meritOf(convolution) ? ask(convolution) : std::vector<int64_t>();
    };
    return options;
  }

  /// Whether a start leads to a faster plan that fits.
  bool improve(std::optional<Attempt>& best, size_t index) {
    const Attempt from = begin(index);
    if (from.candidate.fixed > limit_.bytes) return false;
    const PipelineOptions options = optionsFor(from.start, quiet_);
    // One loop round a whole training step repeats no work, so the search goes on from there.
    const Candidate first =
        accumulate(from.candidate, Aim::Cheapest, options, limit_).value_or(from.candidate);
    bool isImproved = false;
    for (const Aim aim : {Aim::Broadest, Aim::Cheapest}) {
      const double mostCost = best ? best->candidate.cost : kAnyCost;
      if (first.cost > mostCost || (isImproved && mostCost <= kNearlyFree * first.cost)) break;
      Candidate candidate = searchGreedily(first, aim, options, limit_, mostCost, precedents_[aim]);
      if (candidate.total > limit_.bytes) continue;
      best = {from.start, from.optimized, std::move(candidate)};
      isImproved = true;
    }
    return isImproved;
  }

  /// The starts run from the fastest to the leanest. The first tells which others there are.
  Attempt begin(size_t index) {
    if (begun_.contains(index)) return begun_[index];
    const Start start = starts_[index];
    PipelineOptions options = optionsFor(start, quiet_);
    if (index == 0) {
      options.hooks.winogradTile = [&](Value convolution) {
        std::vector<int64_t> tile = quiet_.hooks.winogradTile(convolution);
        if (!tile.empty()) merits_.insert(meritOf(convolution));
        return tile;
      };
    }
    Candidate candidate = candidateOf(optimize(copyOf(graph_), options), options, limit_);
    if (index == 0) addLeanerStarts(candidate);
    if (!start.hoists) candidate.trades.emplace_back("no products hoisted out of loops");
    if (start.direct) {
      const auto count = std::distance(merits_.begin(), merits_.upper_bound(*start.direct));
      candidate.trades.push_back(
          fmt::format("{} of {} convolutions without Winograd's algorithm", count, merits_.size()));
    }
    return begun_[index] = {start, candidate.graph, candidate};
  }

  void addLeanerStarts(const Candidate& first) {
    if (first.total <= limit_.bytes) return;
    Start start;
    if (std::ranges::any_of(first.graph->nodes(), &Node::hasBodies)) {
      const PipelineOptions options = optionsFor({.hoists = false}, quiet_);
      start.hoists =
          candidateOf(optimize(copyOf(graph_), options), options, limit_).total >= first.total;
      if (!start.hoists) starts_.push_back(start);
    }
    // Each start gives up about the same share of the filters.
    constexpr int64_t kShares = 10;
    int64_t allBytes = 0;
    for (const Merit& merit : merits_) allBytes += merit.filterBytes;
    for (int64_t bytes = 0, share = 1; const Merit& merit : merits_) {
      bytes += merit.filterBytes;
      if (bytes * kShares < allBytes * share) continue;
      share = bytes * kShares / allBytes + 1;
      start.direct = merit;
      starts_.push_back(start);
    }
    if (starts_.size() == 1) starts_.push_back(start);
    starts_.back().splits = false;
  }

  const Graph& graph_;
  FoldedConstants folded_;
  PipelineOptions given_;
  /// For the plans that are only measured.
  PipelineOptions quiet_;
  const MemoryLimit& limit_;
  std::vector<Start> starts_ = {Start()};
  std::map<size_t, Attempt> begun_;
  std::map<Aim, Precedents> precedents_;
  bool hasUnsplit_ = false;
  /// Of each convolution that Winograd's algorithm pays for.
  std::multiset<Merit> merits_;
};

}  // namespace

FittedEntry fitEntry(const Entry& entry, const PipelineOptions& options, const MemoryLimit& limit) {
  Search search(entry.graph, options, limit);
  FittedEntry fitted = search.lower(search.fastest(), entry.variants);
  fitted.entry.name = entry.name;
  fitted.entry.varyingShapes = entry.varyingShapes;
  return fitted;
}

bool canFit(const Graph& graph, const PipelineOptions& options, const MemoryLimit& limit) {
  Search search(graph, options, limit);
  return search.leanest().candidate.fixed <= limit.bytes &&
         search.smallest().candidate.total <= limit.bytes;
}

}  // namespace salicon
