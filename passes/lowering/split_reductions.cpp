#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"

namespace salicon {
namespace {

/// With more results, or fewer terms, a second kernel would cost more than the other threads give.
constexpr int64_t kMostResults = 8;
/// Sums that run across the innermost axis, as a bias's gradient does, have a vector of results for
/// each thread, and so need more results to keep all busy.
constexpr int64_t kMostVectorisedResults = 256;
constexpr int64_t kFewestTerms = 1 << 15;
/// The parts that a reduction is cut into, and the terms in each, are at least this many.
constexpr int64_t kLeastExtent = 32;

Value reduceInParts(Builder& b, Value value, const Reduce& reduce) {
  value = b.cast(value, reduce.accumulator);
  // The outer axes tell the parts apart, and the inner ones are reduced first.
  Axes inner = reduce.axes;
  const auto most = [&](const Axes& axes) {
    return elementCount(pick(value->shape(), axes)).bounds().max;
  };
  const int64_t terms = most(inner);
  while (terms / most(inner) < kLeastExtent && inner.size() > 1) inner.erase(inner.begin());
  if (most(inner) < kLeastExtent) return nullptr;
  if (terms / most(inner) >= kLeastExtent) {
    return b.reduce(reduce.combiner, b.reduce(reduce.combiner, value, inner, true), reduce.axes);
  }

  const int axis = inner.front();
  const Expr length = value->shape()[axis];
  // A short run has one part, of its own length.
  const auto longest = static_cast<int64_t>(std::bit_ceil(
      static_cast<uint64_t>(std::sqrt(static_cast<double>(length.bounds().max * kLeastExtent)))));
  const Expr block = min(longest, length);
  Shape blocked = value->shape();
  blocked[axis] = ceilDiv(length, longest);
  Pad pad{Shape(value->rank(), 0), Shape(value->rank(), 0),
          identityOf(reduce.combiner, value->dtype())};
  pad.after[axis] = blocked[axis] * block - length;
  blocked.insert(blocked.begin() + axis + 1, block);
  const Value parts = b.reduce(reduce.combiner, b.reshape(b.view(value, pad), blocked), {axis + 1});
  return b.reduce(reduce.combiner, parts, reduce.axes);
}

}  // namespace

/// Cuts a long reduction with very few results into parts that are reduced in parallel.
Graph splitReductions(const Graph& graph) {
  const ValueMap<Axes> layouts = chooseLayouts(graph);
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* reduce = node->as<Reduce>();
    if (!reduce || node->foldable || reduce->axes.empty()) return nullptr;
    const bool isAcross = !contains(reduce->axes, layouts[node->operands[0]].back());
    if (elementCount(node->shape()).bounds().max >
            (isAcross ? kMostVectorisedResults : kMostResults) ||
        elementCount(pick(operands[0]->shape(), reduce->axes)).bounds().max < kFewestTerms) {
      return nullptr;
    }
    const Value total = reduceInParts(b, operands[0], *reduce);
    return total ? b.cast(total, node->dtype()) : nullptr;
  });
}

}  // namespace salicon
