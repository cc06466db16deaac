#include "passes/memory_limit/trades.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "passes/bufferize/usage.h"
#include "passes/canonical/passes.h"
#include "passes/memory_limit/recompute.h"
#include "passes/memory_limit/tiled_region.h"
#include "passes/selection/passes.h"
#include "passes/selection/selection.h"

namespace salicon {
namespace {

constexpr size_t kMostSeeds = 3;
constexpr size_t kMostRecomputed = 4;
constexpr size_t kMostUnpacked = 2;

/// About one for each power of two, and a divisor of the extent where there is one near.
std::vector<int64_t> sliceSizes(Expr extent) {
  std::vector<int64_t> sizes;
  for (int64_t most = (extent.bounds().max + 1) / 2; most >= 1; most = sizes.back() / 2) {
    int64_t size = most;
    while (extent.isConstant() && 3 * size > 2 * most && extent.value() % size != 0) --size;
    sizes.push_back(isMultipleOf(extent, size) ? size : std::bit_floor<uint64_t>(most));
  }
  std::ranges::reverse(sizes);
  return sizes;
}

std::string describeSlices(Expr extent, int64_t size) {
  return fmt::format("in {}{} slices, {} of an axis of {} at a time",
                     extent.isConstant() ? "" : "up to ", ceilDiv(extent, size).bounds().max, size,
                     toString(extent));
}

std::string describeRegion(const Graph& graph, const TiledRegion& region, int64_t size) {
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  const Value last = region.results.back();
  const Value first = *std::ranges::find_if(
      graph.nodes(), [&](Value node) { return region.cuts[node] && !isRepeatable[node]; });
  return fmt::format("{}{}: {}", toString(first->origin()),
                     first->origin() == last->origin() ? "" : " to " + toString(last->origin()),
                     describeSlices(region.extent(), size));
}

/// What a loop of the region would hold whole in the arena: what it reads and what it leaves.
int64_t bytesAtEnds(const Graph& graph, const TiledRegion& region) {
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  ValueMap<bool> isHeld(graph);
  for (Value node : graph.nodes() | std::views::reverse) {
    if (isRepeatable[node] ? !isHeld[node] : !region.cuts[node]) continue;
    for (Value operand : node->operands) {
      if (isRepeatable[operand] || !region.cuts[operand]) isHeld[operand] = true;
    }
  }
  for (Value result : region.results) isHeld[result] = true;
  for (const Output& output : graph.outputs()) isHeld[Viewed(output.value).source] = false;
  int64_t bytes = 0;
  for (Value node : graph.nodes()) {
    if (isHeld[node] && !isRepeatable[node] && !node->as<Input>()) bytes += maxBytes(node->type);
  }
  return bytes;
}

/// Whether other nodes read the constant that a matmul's packed weights are made from.
bool sharesWeights(const Site& matmul) {
  const Value weights = Viewed(matmul.node->operands[1]).source;
  const auto reads = [&](Value node) { return std::ranges::count(node->operands, weights) != 0; };
  return weights->foldable && std::ranges::count_if(matmul.graph->nodes(), reads) > 1;
}

/// `part` is the graph or the body of it that holds the region.
Trade slicing(const Graph& graph, const Graph* part, TiledRegion found,
              const TradeOptions& options) {
  const auto region = std::make_shared<TiledRegion>(std::move(found));
  const auto apply = [&graph, options, part, region](int64_t size) {
    const Graph sliced = tileRegion(*part, *region, size, options.number);
    // Tiles are chosen again for the shapes of a slice.
    const auto choose = [&](const Graph& body) {
      return selectKernels(inlineComposites(body, options.hooks), options.hooks);
    };
    return replaced(graph, *part, copyOf(sliced, [&](Value node, Op& op, Attributes&) {
                      const auto* loop = node->as<Loop>();
                      if (loop && loop->trade == options.number) {
                        op = withBodies(op, [&](const Graph& body) {
                          return applyEverywhere(reopenSelections(body), choose);
                        });
                      }
                    }));
  };
  const auto describe = [=](int64_t size) { return describeRegion(*part, *region, size); };
  return {sliceSizes(region->extent()), apply, describe, /*slices=*/true};
}

class Finder {
 public:
  Finder(const Graph& graph, const Sites& sites, const Plan& plan, const TradeOptions& options)
      : graph_(graph), sites_(sites), plan_(plan), options_(options), peak_(peakOf(plan)) {
    for (size_t step = peak_.step; !kernel_.node && step < plan.steps.size(); ++step) {
      if (const auto* launch = std::get_if<Launch>(&plan.steps[step])) {
        kernel_ = sites.of(launch->group.results[0]);
      }
    }
    for (const BufferId buffer : peak_.buffers) {
      const Site site = heldBy(buffer);
      if (site.node && plan.buffers[buffer].bytes >= options.leastBytes) alive_.push_back(site);
    }
  }

  PeakTrades find() && {
    if (kernel_.node) {
      found_.likeness = toString(kernel_.node->type);
      for (const Site& site : alive_) found_.likeness += toString(site.node->type);
      addSlicings();
      addRecomputations();
    }
    addUnpackings();
    return std::move(found_);
  }

 private:
  /// The value that the buffer holds at the peak.
  Site heldBy(BufferId buffer) const {
    for (int step = peak_.step; step >= 0; --step) {
      const auto* launch = std::get_if<Launch>(&plan_.steps[step]);
      for (size_t i = 0; launch && i < launch->group.results.size(); ++i) {
        if (launch->arguments[launch->group.sources.size() + i].buffer == buffer) {
          return sites_.of(launch->group.results[i]);
        }
      }
    }
    return {};
  }

  void addSlicings() {
    const Graph* part = kernel_.graph;
    std::vector<Value> seeds{kernel_.node};
    for (const Site& site : alive_ | std::views::take(kMostSeeds)) {
      if (site.graph == part && site != kernel_) seeds.push_back(site.node);
    }
    // As the graph counts them, before any are stored narrow.
    int64_t aliveBytes = 0;
    for (const BufferId id : peak_.buffers) {
      const TensorType& type = plan_.buffers[id].type;
      aliveBytes += maxBytes({computeType(type.dtype), type.shape});
    }
    for (TiledRegion& each : regionsNear(*part, kernel_.node, seeds)) {
      if (bytesAtEnds(*part, each) >= aliveBytes) continue;
      found_.trades.push_back(slicing(graph_, part, std::move(each), options_));
    }
  }

  void addRecomputations() {
    for (size_t count = 0; const Site& site : alive_) {
      const Value pause = sites_.enclosing(kernel_, site.graph);
      std::optional<Graph> part = pause ? recompute(*site.graph, site.node, pause) : std::nullopt;
      if (!part) continue;
      add(site, std::move(*part), "computed twice instead of kept");
      if (++count == kMostRecomputed) return;
    }
  }

  /// A matmul without tiles reads an operand where it lies: no copy at run time, and
  /// one copy of a table that is also looked up.
  void addUnpackings() {
    const auto isPacked = [&](const Site& site) {
      return needsOf(site.node, 1).panel &&
             maxBytes(site.node->operands[1]->type) >= options_.leastBytes;
    };
    std::vector<Site> matmuls;
    for (const Site& site : sites_.all() | std::views::filter(isPacked)) {
      const bool packsInRun = !needsOf(site.node, 1).isComputed;
      if (site.node->operands[1]->foldable ? sharesWeights(site)
                                           : packsInRun && std::ranges::count(alive_, site) != 0) {
        matmuls.push_back(site);
      }
    }
    std::ranges::stable_sort(matmuls, std::greater{}, [](const Site& site) {
      const Value packed = site.node->operands[1];
      return std::pair(!packed->foldable, maxBytes(packed->type));
    });
    for (const Site& site : matmuls | std::views::take(kMostUnpacked)) {
      KernelCandidates plain = options_.hooks.candidates({groupOfOne(site.node)});
      std::erase_if(plain, [](const KernelCandidate& it) { return it.needs != Needs(); });
      const KernelCandidate* best = bestOf(plain);
      if (!best) continue;
      const auto unpack = [&](Value node, Op& op, Attributes&) {
        if (node == site.node) *selectionIn(op) = Selection(*best);
      };
      add(site, copyOf(*site.graph, unpack), "without tiles, so that nothing is packed for it");
    }
  }

  void add(const Site& site, Graph part, const std::string& change) {
    const auto kept = std::make_shared<Graph>(std::move(part));
    found_.trades.push_back(
        {.apply = [&graph = graph_, site,
                   kept](int64_t) { return replaced(graph, *site.graph, *kept); },
         .describe = [=](int64_t) { return toString(site.node->origin()) + ": " + change; }});
  }

  const Graph& graph_;
  const Sites& sites_;
  const Plan& plan_;
  const TradeOptions& options_;
  Peak peak_;
  Site kernel_;
  std::vector<Site> alive_;
  PeakTrades found_;
};

}  // namespace

std::optional<Trade> accumulation(const Graph& graph, const TradeOptions& options) {
  std::optional<TiledRegion> region = findBatchRegion(graph);
  if (!region) return std::nullopt;
  const Expr batch = region->extent();
  Trade trade = slicing(graph, &graph, std::move(*region), options);
  trade.describe = [=](int64_t size) {
    return "sums over the batch: " + describeSlices(batch, size);
  };
  return trade;
}

PeakTrades tradesAtPeak(const Graph& graph, const Sites& sites, const Plan& plan,
                        const TradeOptions& options) {
  return Finder(graph, sites, plan, options).find();
}

}  // namespace salicon
