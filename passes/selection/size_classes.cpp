// The back end estimates its candidates on a ladder of ever smaller runs. The ladder is then cut
// into a few classes, each with one kernel, so that no rung is much slower than it could be.
#include "passes/selection/size_classes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <ranges>

namespace salicon {
namespace {

/// Each costs the time to compile a kernel.
constexpr int kMostSmallerClasses = 3;
/// A class must gain as much as if one rung were this many times faster.
constexpr double kLeastGain = 1.2;
/// The fastest candidates of a rung, which are tried as the kernel of a class that starts there.
constexpr size_t kContenders = 32;

/// A template, and its first setting, which is its tile.
using Family = std::pair<std::string, std::vector<int64_t>>;

Family familyOf(const KernelCandidate& kernel) {
  const auto& settings = kernel.config.settings;
  return {kernel.kernelTemplate, settings.empty() ? std::vector<int64_t>() : settings[0].values};
}

struct Rung {
  /// The anchor's elements, by which a run finds its class.
  int64_t results = 0;
  /// The fastest first.
  KernelCandidates candidates;
  /// By their `familyOf`.
  std::multimap<Family, size_t> families;
};

struct SizeClass {
  size_t firstRung = 0;
  const KernelCandidate* kernel = nullptr;
};

struct Division {
  /// The sum of the rungs' regrets, with a charge for each class.
  double cost = 0;
  /// The largest first.
  std::vector<SizeClass> classes;
};

/// Lowers one dimension to the power of two below it. The leading one goes first, as it is a batch.
bool shrink(RunSize& size, const Shape& shape) {
  std::vector<Expr> symbols;
  for (Expr extent : shape) std::ranges::copy(extent.symbols(), std::back_inserter(symbols));
  const Expr leading = symbols.front();
  std::erase_if(symbols,
                [&](Expr it) { return size(it) <= std::max<int64_t>(it.bounds().min, 1); });
  if (symbols.empty()) return false;
  const Expr next = symbols.front() == leading ? leading : std::ranges::max(symbols, {}, size);
  const auto lower = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size(next) - 1)));
  size.values[next] = std::max(lower, next.bounds().min);
  return true;
}

/// Whether one set of workspaces, if it were large enough, would serve both.
bool canShareWorkspaces(const Needs& lhs, const Needs& rhs) {
  const auto kind = [](const WorkspaceNeeds& it) { return std::pair(it.name, it.type.dtype); };
  return lhs.workspaces.empty() || rhs.workspaces.empty() ||
         std::ranges::equal(lhs.workspaces, rhs.workspaces, {}, kind, kind);
}

void shareWorkspaces(std::vector<WorkspaceNeeds>& shared, const std::vector<WorkspaceNeeds>& more) {
  if (shared.empty()) shared = more;
  for (size_t i = 0; i < more.size(); ++i) {
    Shape& shape = shared[i].type.shape;
    if (shape != more[i].type.shape)
      shape = {max(elementCount(shape), elementCount(more[i].type.shape))};
  }
}

std::vector<Rung> ladderBelow(const KernelCandidate& largest, KernelRequest request,
                              const TargetHooks& hooks) {
  const Group& group = request.group;
  request.beside = &largest;
  const Expr results = elementCount(group.anchor->shape());
  std::vector<Rung> ladder;
  for (RunSize size; shrink(size, group.anchor->shape());) {
    if (size(results) >= (ladder.empty() ? RunSize()(results) : ladder.back().results)) continue;
    request.size = size;
    KernelCandidates candidates = hooks.candidates(request);
    std::erase_if(candidates, [&](const KernelCandidate& it) {
      return it.isFallback || it.needs.operands != largest.needs.operands ||
             it.needs.launches != largest.needs.launches ||
             !canShareWorkspaces(it.needs, largest.needs);
    });
    if (candidates.empty()) break;
    std::ranges::stable_sort(candidates, {}, &KernelCandidate::estimatedSeconds);
    Rung& rung = ladder.emplace_back(Rung{size(results), std::move(candidates)});
    for (size_t i = 0; const KernelCandidate& each : rung.candidates)
      rung.families.emplace(familyOf(each), i++);
  }
  return ladder;
}

/// A rung may list a kernel with other minor settings, such as fewer stages, so the nearest stands
/// for it. One that it does not list at all takes no longer than it was estimated to.
double secondsOn(const Rung& rung, const KernelCandidate& kernel) {
  const auto& settings = kernel.config.settings;
  std::pair<int64_t, double> nearest{0, kernel.estimatedSeconds};
  for (auto [member, end] = rung.families.equal_range(familyOf(kernel)); member != end; ++member) {
    const KernelCandidate& each = rung.candidates[member->second];
    const auto& own = each.config.settings;
    const auto isShared = [&](const auto& it) { return std::ranges::count(settings, it) > 0; };
    nearest = std::max(nearest, {1 + std::ranges::count_if(own, isShared), each.estimatedSeconds});
  }
  return nearest.second;
}

/// Squared, so that one rung that is twice as slow counts for more than many that are a little.
double regretOf(double slowdown) { return std::pow(std::log(std::max(slowdown, 1.0)), 2); }

/// A kernel as that of a class which starts at some rung.
struct Contender {
  SizeClass sizeClass;
  /// On each rung from that one down.
  std::vector<double> regrets;

  Contender(const std::vector<Rung>& ladder, size_t first, const KernelCandidate& kernel)
      : sizeClass{first, &kernel} {
    for (const Rung& rung : std::span(ladder).subspan(first)) {
      regrets.push_back(regretOf(secondsOn(rung, kernel) / rung.candidates[0].estimatedSeconds));
    }
  }

  /// `below[i]` is the best division of the rungs from `i` on that starts a class there.
  Division divide(const std::vector<Division>& below) const {
    Division best{HUGE_VAL};
    double cost = regretOf(kLeastGain);
    for (size_t taken = 0; taken <= regrets.size(); ++taken) {
      const Division& rest = below[sizeClass.firstRung + taken];
      if (cost + rest.cost < best.cost) best = {cost + rest.cost, rest.classes};
      if (taken < regrets.size()) cost += regrets[taken];
    }
    best.classes.insert(best.classes.begin(), sizeClass);
    return best;
  }
};

std::vector<SizeClass> classesOf(const std::vector<Rung>& ladder, const KernelCandidate& largest) {
  std::vector<Contender> contenders;
  for (size_t first = 0; first < ladder.size(); ++first) {
    for (const KernelCandidate& each : ladder[first].candidates | std::views::take(kContenders))
      contenders.emplace_back(ladder, first, each);
  }
  // Each round allows one class more. Past the last rung there is nothing to divide.
  std::vector<Division> below(ladder.size(), {HUGE_VAL});
  below.emplace_back();
  for (int classes = 1; classes <= kMostSmallerClasses; ++classes) {
    std::vector<Division> best = below;
    for (const Contender& each : contenders) {
      Division tried = each.divide(below);
      Division& standing = best[each.sizeClass.firstRung];
      if (tried.cost < standing.cost) standing = std::move(tried);
    }
    below = std::move(best);
  }
  std::vector<SizeClass> classes = Contender(ladder, 0, largest).divide(below).classes;
  classes.erase(classes.begin());
  return classes;
}

}  // namespace

KernelCandidate withSizeClasses(KernelCandidate largest, const KernelRequest& request,
                                const TargetHooks& hooks) {
  const Expr results = elementCount(request.group.anchor->shape());
  if (results.isConstant() || largest.isFallback || largest.needs.takesStages ||
      !hooks.hasSizeClasses)
    return largest;
  const std::vector<Rung> ladder = ladderBelow(largest, request, hooks);
  for (const auto& [rung, chosen] : classesOf(ladder, largest)) {
    if (!canShareWorkspaces(chosen->needs, largest.needs)) continue;
    KernelCandidate kernel = *chosen;
    kernel.guard = both(kernel.guard, lessEqual(results, ladder[rung].results));
    shareWorkspaces(largest.needs.workspaces, kernel.needs.workspaces);
    kernel.needs = {};
    largest.smaller.insert(largest.smaller.begin(), std::move(kernel));
  }
  return largest;
}

}  // namespace salicon
