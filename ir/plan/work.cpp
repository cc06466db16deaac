#include "ir/plan/work.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "ir/graph/contraction.h"

namespace salicon {

std::string describeNodes(const Group& group) {
  constexpr size_t kMostNamed = 4;
  const std::vector<Origin> origins = originsOf(group);
  std::string text;
  for (size_t i = 0; i < std::min(origins.size(), kMostNamed); ++i) {
    text += (i > 0 ? ", " : "") + toString(origins[i]);
  }
  return origins.size() > kMostNamed
             ? fmt::format("{} and {} more", text, origins.size() - kMostNamed)
             : text;
}

std::span<const Value> usualOperands(Value node) {
  return std::span(node->operands)
      .first(node->asComposite<Transform>() ? 1 : node->operands.size());
}

namespace {

/// Those of a group's nodes and sources that only a fallback reads.
std::set<Value> findFallbackOnly(const Group& group) {
  std::set<Value> rare;
  std::set<Value> usual;
  for (Value node : group.nodes | std::views::reverse) {
    const size_t count =
        rare.contains(node) && !usual.contains(node) ? 0 : usualOperands(node).size();
    for (size_t i = 0; Value operand : node->operands) (i++ < count ? usual : rare).insert(operand);
  }
  std::erase_if(rare, [&](Value value) { return usual.contains(value); });
  return rare;
}

Expr flopsOf(Value node) {
  if (node->as<Contract>()) return 2 * elementCount(Contraction(node).extents);
  if (node->as<Reduce>()) return elementCount(node->operands[0]->shape());
  if (node->as<Map>() || node->as<Scan>()) return elementCount(node->shape());
  if (node->asComposite<Fourier>()) {
    // The customary 5 n log2(n), where each number is two elements.
    const auto length = static_cast<uint64_t>(std::max<int64_t>(node->shape()[1].bounds().max, 1));
    return floorDiv(elementCount(node->shape()), 2) * (5 * (std::bit_width(length) - 1));
  }
  if (const auto* layer = node->asComposite<Recurrence>()) {
    return 2 * std::ssize(layer->directions) * elementCount(node->operands[0]->shape()) *
           node->shape().back();
  }
  if (node->asComposite<Determinant>()) {
    const Shape& shape = node->operands[0]->shape();
    return floorDiv(2 * elementCount(shape) * shape[1], 3);
  }
  if (const auto* pooling = node->asComposite<RoiAlign>()) {
    // Where data decides the samples, a bin usually has two along each side.
    const int64_t samples = pooling->samples > 0 ? pooling->samples : 2;
    return 8 * samples * samples * elementCount(node->shape());
  }
  Expr flops = 0;
  if (const auto* transform = node->asComposite<Transform>()) {
    Shape shape = node->operands[0]->shape();
    for (const auto& [axis, rows] : transform->factors) {
      flops = flops + 2 * std::ssize(rows) * elementCount(shape);
      shape[axis] = std::ssize(rows);
    }
  } else if (const auto* composite = node->as<Composite>()) {
    for (Value inner : composite->body->nodes()) flops = flops + flopsOf(inner);
  }
  return flops;
}

Expr countOperations(const Group& group, bool onWeightsToo) {
  const std::set<Value> skipped = findFallbackOnly(group);
  Expr count = 0;
  for (Value node : group.nodes) {
    const bool isOnWeights = node->foldable && node != group.anchor;
    if (!skipped.contains(node) && (onWeightsToo || !isOnWeights)) count = count + flopsOf(node);
  }
  return floorDiv(count, selectionOf(group.anchor).candidate().needs.launches);
}

}  // namespace

Expr operationsOf(const Group& group) { return countOperations(group, /*onWeightsToo=*/true); }

Expr flopsOf(const Group& group) { return countOperations(group, /*onWeightsToo=*/false); }

Expr bytesTouchedBy(const Plan& plan, const Launch& launch) {
  const std::set<Value> skipped = findFallbackOnly(launch.group);
  Expr bytes = 0;
  auto place = launch.arguments.begin();
  for (const auto* values : {&launch.group.sources, &launch.group.results}) {
    for (Value value : *values) {
      const DType stored = plan.buffers[place++->buffer].type.dtype;
      if (!skipped.contains(value)) bytes = bytes + elementCount(value->shape()) * bytesOf(stored);
    }
  }
  return bytes;
}

}  // namespace salicon
