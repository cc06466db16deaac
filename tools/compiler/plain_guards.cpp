#include "tools/compiler/plain_guards.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

bool isOnlyOf(const ShapeGuard& guard, Expr dimension) {
  return guard.condition.symbols() == std::vector{dimension};
}

/// Empty unless the values that the guards admit are evenly spaced, with gaps.
std::string describeSpacing(Expr dimension, const std::vector<ShapeGuard>& guards) {
  constexpr int64_t kMostTried = 1024;
  const int64_t least = dimension.bounds().min;
  const int64_t most = std::min(dimension.bounds().max, least + kMostTried);
  std::vector<int64_t> admitted;
  for (int64_t value = std::max<int64_t>(least, 1); value <= most; ++value) {
    const auto holds = [&](const ShapeGuard& it) {
      return substitute(it.condition, dimension, value) != 0;
    };
    if (!std::ranges::all_of(guards, holds)) continue;
    if (!admitted.empty() && admitted.back() == value - 1) return "";
    admitted.push_back(value);
  }
  if (admitted.size() < 2) return "";
  const int64_t first = admitted[0];
  const int64_t step = admitted[1] - first;
  const auto isUneven = [&](int64_t lhs, int64_t rhs) { return rhs - lhs != step; };
  if (std::ranges::adjacent_find(admitted, isUneven) != admitted.end() ||
      admitted.back() + step <= most) {
    return "";
  }
  return fmt::format(
      "{} must be {}a multiple of {}{}", dimension.name(),
      first % step == 0 ? "" : fmt::format("{} more than ", first % step), step,
      first - step < std::max<int64_t>(least, 1) ? "" : fmt::format(", from {}", first));
}

}  // namespace

Graph withPlainGuards(Graph graph) {
  // One short message names its node, and is plain enough.
  constexpr size_t kLongMessage = 120;
  std::vector<ShapeGuard> guards = graph.shapeGuards();
  bool isReworded = false;
  for (Expr dimension : graph.dimensions()) {
    std::vector<ShapeGuard> own = guards;
    std::erase_if(own, [&](const ShapeGuard& it) { return !isOnlyOf(it, dimension); });
    if (own.empty() || (own.size() == 1 && own[0].message.size() < kLongMessage)) continue;
    const std::string plain = describeSpacing(dimension, own);
    for (ShapeGuard& guard : guards) {
      if (!plain.empty() && isOnlyOf(guard, dimension)) guard.message = plain;
    }
    isReworded |= !plain.empty();
  }
  if (!isReworded) return graph;
  Graph result;
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    twins[node] =
        result.append(node->op, twinsOf(node->operands, twins), node->type, node->attributes);
  }
  copyOutputs(graph, twins, result);
  for (ShapeGuard& guard : guards) result.addShapeGuard(std::move(guard));
  return result;
}

}  // namespace salicon
