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

  /// Applies those from `first` on, each at its element of `targets`.
  Value applyTo(Builder& b, Value data, Value targets, Expr first = 0) const {
    const auto fromFirst = [&](Value value) {
      return b.slice(value, how.axis, first, value->shape()[how.axis] - first);
    };
    const Shape leading(updates->shape().begin(), updates->shape().begin() + order->rank());
    const Value moved = takeAlong(b, updates, fromFirst(b.broadcast(order, leading)), how.axis);
    return b.scatter(data, alignAt(b, fromFirst(targets), 0, data->rank()), moved, how);
  }
};

SortedUpdates sortUpdates(Builder& b, Scatter how, Value indices, Value updates, Expr extent) {
  how.grouped = true;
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

Scalar neutralFor(std::optional<Opcode> combiner, DType dtype) {
  // Adding the positive zero would change a negative one.
  if (!combiner || combiner == Opcode::Add || combiner == Opcode::Or)
    return Scalar::of(dtype, -0.0);
  return combiner == Opcode::And ? Scalar::ofInteger(dtype, -1) : identityOf(*combiner, dtype);
}

/// One index may have most of the updates, as a padding token has in an embedding's gradient. So
/// they are cut into tiles, and those whose group spans the whole tile before their own are first
/// combined tile by tile. Shorter groups apply just as they would have.
Value applyInTiles(Builder& b, Value data, const SortedUpdates& sorted) {
  const int axis = sorted.how.axis;
  const Expr length = sorted.order->shape()[axis];
  const auto tile =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(length.bounds().max))));
  const Expr tiles = ceilDiv(length, tile);
  const auto firstsOf = [&](Value value) { return b.slice(value, axis, 0, tiles, tile); };
  const auto spread = [&](Value ofTiles) {
    Shape shape = ofTiles->shape();
    shape.insert(shape.begin() + axis + 1, tile);
    const Value repeated = b.broadcast(withAxis(b, ofTiles, axis + 1), shape);
    return b.slice(mergeAxes(b, repeated, axis), axis, 0, length);
  };
  // The first tile follows one whose index is out of range.
  const Value firsts = firstsOf(sorted.indices);
  std::vector<Expr> before(firsts->rank(), 0);
  before[axis] = 1;
  const Value earlier =
      b.slice(b.pad(firsts, before, Shape(firsts->rank(), 0), -1), axis, 0, tiles);
  const Value isLate = b.map(Opcode::Equal, {sorted.indices, spread(earlier)});
  const Value tileOf = spread(positionsAlong(b, firsts, axis));
  const Value none = b.dimension(-1);

  Shape shape = sorted.updates->shape();
  shape[axis] = tiles;
  const Value neutral = b.constant(Tensor::of(neutralFor(sorted.how.combiner, data->dtype())));
  const Value totals = sorted.applyTo(b, b.broadcast(neutral, shape),
                                      b.select(isLate, tileOf, none), min(tile, length));
  data = sorted.applyTo(b, data, b.select(isLate, none, sorted.indices));
  // A tile without such updates has a total that changes nothing, if there is a combiner.
  const Value targets = sorted.how.combiner ? firsts : b.select(firstsOf(isLate), firsts, none);
  return b.scatter(data, alignAt(b, targets, 0, data->rank()), totals, sorted.how);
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
    return longest <= kLongestUntiledLine ? sorted.applyTo(b, operands[0], sorted.indices)
                                          : applyInTiles(b, operands[0], sorted);
  });
}

}  // namespace salicon
