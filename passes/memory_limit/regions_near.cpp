// A loop saves only what lies inside it: what it reads and what it leaves are held whole. So a
// region should start and end where little is alive, and the further it reaches, the less that is.
#include <algorithm>
#include <set>

#include "passes/fusion/passes.h"
#include "passes/memory_limit/tiled_region.h"

namespace salicon {
namespace {

/// A place between two kernels: the last node before it, and the bytes that are alive there.
struct Gap {
  int after = -1;
  int64_t bytes = 0;
};

/// In order, from the one before the first kernel to the one after the last.
std::vector<Gap> gapsOf(const Graph& graph) {
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  std::vector<Group> groups = fuse(graph);
  std::erase_if(groups, [&](const Group& group) {
    return group.results.empty() || (group.anchor && isRepeatable[group.anchor]) ||
           group.results[0]->foldable;
  });
  ValueMap<size_t> lastReader(graph);
  for (size_t i = 0; i < groups.size(); ++i) {
    for (Value source : groups[i].sources) lastReader[source] = i;
  }
  std::vector<Gap> gaps(groups.size() + 1);
  for (size_t i = 0; i < groups.size(); ++i) {
    gaps[i + 1].after = groups[i].results[0]->id;
    for (Value result : groups[i].results) {
      for (size_t gap = i + 1; gap <= lastReader[result]; ++gap) {
        gaps[gap].bytes += maxBytes(result->type);
      }
    }
  }
  gaps.back().after = graph.nodes().back()->id;
  return gaps;
}

/// Ranges around `core`, each ending in gaps that hold clearly less than those of the one before.
std::vector<NodeRange> rangesAround(const std::vector<Gap>& gaps, NodeRange core) {
  constexpr size_t kMostRanges = 5;
  auto left = std::ranges::lower_bound(gaps, core.first, {}, &Gap::after) - 1;
  auto right = std::ranges::lower_bound(gaps, core.last, {}, &Gap::after);
  std::vector<NodeRange> ranges;
  while (ranges.size() < kMostRanges) {
    ranges.push_back({left->after + 1, right->after});
    const int64_t most = std::max(left->bytes, right->bytes) * 3 / 5;
    if (most == 0) break;
    while (left->bytes > most) --left;
    while (right->bytes > most) ++right;
  }
  ranges.push_back({0, gaps.back().after});
  return ranges;
}

}  // namespace

std::vector<TiledRegion> regionsNear(const Graph& graph, Value kernel,
                                     const std::vector<Value>& seeds) {
  const std::vector<Gap> gaps = gapsOf(graph);
  if (gaps.size() < 2) return {};
  const ValueMap<bool> isRepeatable = findRepeatable(graph);
  std::vector<TiledRegion> regions;
  std::set<std::vector<std::pair<int, OperandAxes>>> seen;
  for (Value seed : seeds) {
    const auto [first, last] = std::minmax(seed->id, kernel->id);
    for (const NodeRange range : rangesAround(gaps, {first, last})) {
      for (int axis = 0; axis < seed->rank(); ++axis) {
        if (seed->shape()[axis].bounds().max < 2) continue;
        std::optional<TiledRegion> region = findTiledRegion(graph, seed, axis, range);
        if (!region) continue;
        std::vector<std::pair<int, OperandAxes>> work;
        for (Value node : graph.nodes()) {
          const std::optional<Cut>& cut = region->cuts[node];
          if (cut && !isRepeatable[node]) work.emplace_back(node->id, cut->operands);
        }
        if (seen.insert(std::move(work)).second) regions.push_back(std::move(*region));
      }
    }
  }
  return regions;
}

}  // namespace salicon
