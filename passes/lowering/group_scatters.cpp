// A Scatter whose updates may meet has one thread for each line along its axis. Once a stable sort
// has made neighbours of those that meet, it has one for each index, and they keep their order.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ir/graph/axes.h"
#include "ir/graph/indexing.h"
#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"

namespace salicon {
namespace {

/// A shorter line is done before a sort would be.
constexpr int64_t kShortestGroupedLine = 33;
/// With this many lines there is work for every thread already.
constexpr int64_t kLinesThatFillAGpu = 1 << 16;
/// No group of a line up to this length keeps a thread for long.
constexpr int64_t kLongestUntiledLine = 256;

/// Updates, and their order by index. The indices lack the innermost axes that they are the same
/// along.
struct SortedUpdates {
  Scatter how;
  Value updates;
  Value order;
  Value indices;

  /// The updates at these positions along the axis.
  Value at(Builder& b, Value positions) const {
    Shape leading(updates->shape().begin(), updates->shape().begin() + order->rank());
    leading[how.axis] = positions->shape()[how.axis];
    return takeAlong(b, updates, b.broadcast(positions, leading), how.axis);
  }

  /// Applies all but those that are `dropped`.
  Value applyTo(Builder& b, Value data, Value dropped = nullptr) const {
    const Value targets = dropped ? b.select(dropped, b.dimension(-1), indices) : indices;
    return b.scatter(data, alignAt(b, targets, 0, data->rank()), at(b, order), how);
  }
};

/// For each index, the one that lies `steps` further along the axis, or -1 past either end.
Value shiftedIndices(Builder& b, Value indices, int axis, int64_t steps) {
  Shape margins(indices->rank(), 0);
  margins[axis] = 1;
  return b.slice(b.pad(indices, margins, margins, -1), axis, 1 + steps, indices->shape()[axis]);
}

SortedUpdates sortUpdates(Builder& b, Scatter how, Value indices, Value updates, Expr extent) {
  (how.combiner ? how.grouped : how.distinct) = true;
  if (indices->asView<Broadcast>()) indices = indices->operands[0];
  Shape shape = indices->shape();
  while (std::ssize(shape) > how.axis + 1 && shape.back() == 1) shape.pop_back();
  indices = b.reshape(indices, shape);
  shape[how.axis] = updates->shape()[how.axis];
  indices = b.broadcast(indices, shape);
  if (extent.bounds().max < INT32_MAX) {
    const Value clamped = b.min(b.max(indices, -1.0), static_cast<double>(INT32_MAX));
    indices = b.cast(clamped, DType::I32);
  }
  // A long Sort is too slow to fold.
  if (indices->foldable) indices = b.materialize(indices);
  const Value order = b.composite(Sort{how.axis}, {indices});
  return {how, updates, order, b.cast(takeAlong(b, indices, order, how.axis), DType::I64)};
}

/// Without a combiner, only the last of a group counts.
Value applyLasts(Builder& b, Value data, const SortedUpdates& sorted) {
  const Value next = shiftedIndices(b, sorted.indices, sorted.how.axis, 1);
  return sorted.applyTo(b, data, b.map(Opcode::Equal, {sorted.indices, next}));
}

/// One index may have most of the updates, as a padding token has in an embedding's gradient. So
/// they are cut into tiles, and those whose group spans the whole tile before their own are first
/// reduced tile by tile. Shorter groups apply just as they would have.
Value applyInTiles(Builder& b, Value data, const SortedUpdates& sorted) {
  const int axis = sorted.how.axis;
  const Expr length = sorted.order->shape()[axis];
  const auto tile =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(length.bounds().max))));
  const Expr tiles = ceilDiv(length, tile);
  const Value firsts = b.slice(sorted.indices, axis, 0, tiles, tile);
  const auto tiled = [&](Shape shape) {
    shape[axis] = tiles;
    shape.insert(shape.begin() + axis + 1, tile);
    return shape;
  };
  const Value earlier = withAxis(b, shiftedIndices(b, firsts, axis, -1), axis + 1);
  const Value spread = mergeAxes(b, b.broadcast(earlier, tiled(firsts->shape())), axis);
  const Value isLate = b.map(Opcode::Equal, {sorted.indices, b.slice(spread, axis, 0, length)});

  // The others read the first update, which stays in the cache, and count as nothing.
  const Opcode combiner = *sorted.how.combiner;
  const auto padded = [&](Value value) { return b.padAxis(value, axis, 0, tiles * tile - length); };
  const Value late = sorted.at(b, padded(b.select(isLate, sorted.order, b.dimension(0))));
  const Value terms = b.select(alignAt(b, padded(isLate), 0, late->rank()), late,
                               b.constant(Tensor::of(identityOf(combiner, data->dtype()))));
  const Value totals = b.reduce(combiner, b.reshape(terms, tiled(terms->shape())), {axis + 1});
  return b.scatter(sorted.applyTo(b, data, isLate), alignAt(b, firsts, 0, data->rank()), totals,
                   sorted.how);
}

}  // namespace

Graph groupScatters(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* how = node->as<Scatter>();
    if (!how || how->distinct || how->grouped || node->foldable) return nullptr;
    Shape lines = operands[2]->shape();
    const int64_t longest = std::exchange(lines[how->axis], 1).bounds().max;
    if (longest < kShortestGroupedLine || elementCount(lines).bounds().min >= kLinesThatFillAGpu) {
      return nullptr;
    }
    const SortedUpdates sorted =
        sortUpdates(b, *how, operands[1], operands[2], node->shape()[how->axis]);
    if (!how->combiner) return applyLasts(b, operands[0], sorted);
    const bool canReduce = how->combiner == Opcode::Add || how->combiner == Opcode::Mul ||
                           how->combiner == Opcode::Min || how->combiner == Opcode::Max;
    return longest > kLongestUntiledLine && canReduce ? applyInTiles(b, operands[0], sorted)
                                                      : sorted.applyTo(b, operands[0]);
  });
}

}  // namespace salicon
