// Operators that choose elements by their values, so that data decides their results' extents.
#include <cmath>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

Value flattened(Builder& b, Value x) { return mergeLeadingAxes(b, x, x->rank()); }

/// The positions at which a vector of conditions holds. Their number is the node's own extent.
Value chosenPositions(const OnnxNode& node, Builder& b, Value condition) {
  const Expr count = node.bindExtent(countAlong(b, condition, {0}), condition->shape()[0]);
  return positionsWhere(b, condition, count);
}

Value importNonZero(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value found = chosenPositions(node, b, flattened(b, b.cast(x, DType::Bool)));
  const Shape row{1, found->shape()[0]};
  if (x->rank() == 0) return b.slice(b.reshape(found, row), 0, 0, 0);
  std::vector<Value> rows(x->rank());
  Value rest = b.reshape(found, row);
  for (int axis = x->rank() - 1; axis > 0; --axis) {
    const Value extent = b.dimension(x->shape()[axis]);
    rows[axis] = b.map(Opcode::Rem, {rest, extent});
    rest = b.div(rest, extent);
  }
  rows[0] = rest;
  return b.concat(rows, 0);
}

Value importCompress(const OnnxNode& node, Builder& b) {
  const Value x = node.has("axis") ? node.input(0) : flattened(b, node.input(0));
  const int axis = node.axis(x->rank(), 0);
  const Value condition = flattened(b, b.cast(node.input(1), DType::Bool));
  const Expr length = min(condition->shape()[0], x->shape()[axis]);
  return b.gather(x, chosenPositions(node, b, b.slice(condition, 0, 0, length)), axis);
}

Expr countOfTop(const OnnxNode& node, Builder& b, Expr extent) {
  if (!node.hasInput(1)) return node.integer("k");
  const Value count = toScalar(b, node.input(1));
  const std::optional<Elements> known = node.knownElements(count);
  if (known) return known->front();
  return node.bindExtent(checkedIndices(b, count, extent + 1, "K is out of range"), extent);
}

/// The element of each block of [lines, blocks, size] that would be sorted first.
Value leadersOf(Builder& b, Value blocks, bool largest) {
  if (largest || !isFloat(blocks->dtype()))
    return b.reduce(largest ? Opcode::Max : Opcode::Min, blocks, {2});
  // NaN is sorted last, and a minimum would pass it on.
  const Value isNumber = isEqual(b, blocks, blocks);
  const Value least = b.reduce(Opcode::Min, onlyWhere(b, isNumber, blocks, INFINITY), {2});
  return onlyWhere(b, anyAlong(b, isNumber, {2}), least, NAN);
}

/// The first `count` positions of each line of a matrix, once it is sorted.
///
/// They all lie in the `count` blocks whose own leaders come first. So choosing few of many takes
/// two such choices among about sqrt(count * length), and not a sort of the whole line.
Value topPositions(Builder& b, Value x, Expr count, bool largest) {
  constexpr int64_t kLongestSorted = 256;
  constexpr int64_t kSmallestBlock = 4;
  const auto [lines, length] = std::pair(x->shape()[0], x->shape()[1]);
  if (count == 1 && largest) return positionOfExtreme(b, Opcode::Max, x, 1, false);
  const int64_t share = length.bounds().max / std::max<int64_t>(count.bounds().max, 1);
  const auto size = static_cast<int64_t>(std::sqrt(share));
  if (length.bounds().max <= kLongestSorted || size < kSmallestBlock || count == 0) {
    return b.slice(b.composite(Sort{1, largest}, {x}), 1, 0, count);
  }
  const Expr blocks = ceilDiv(length, size);
  const double last = largest ? -INFINITY : isFloat(x->dtype()) ? NAN : INFINITY;
  const Value padded = b.pad(x, {0, 0}, {0, max(blocks * size - length, 0)}, last);
  const Value leaders = leadersOf(b, b.reshape(padded, {lines, blocks, size}), largest);
  const Expr chosen = min(count, blocks);
  const Value best = topPositions(b, leaders, chosen, largest);
  // Back in their own order, which is what settles ties.
  const Value ordered = takeAlong(b, best, b.composite(Sort{1}, {best}), 1);
  const Value starts = withAxis(b, b.mul(ordered, b.dimension(size)), 2);
  const Value places = b.reshape(b.add(starts, b.iota(size)), {lines, chosen * size});
  return takeAlong(b, places, topPositions(b, takeAlong(b, padded, places, 1), count, largest), 1);
}

Results importTopK(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  const int axis = node.axis(x->rank(), -1);
  const Expr extent = x->shape()[axis];
  const Expr count = countOfTop(node, b, extent);
  b.require(
      both(lessEqual(0, count), lessEqual(count, extent)),
      fmt::format("K is {}, and the axis has {} elements", toString(count), toString(extent)));
  const Value moved = moveAxis(b, x, axis, x->rank() - 1);
  Shape shape = moved->shape();
  shape.back() = count;
  const Value top =
      topPositions(b, mergeLeadingAxes(b, moved, x->rank() - 1), count, node.flag("largest", true));
  const Value positions = moveAxis(b, b.reshape(top, shape), x->rank() - 1, axis);
  return std::vector{takeAlong(b, x, positions, axis), positions};
}

/// The order of a matrix's rows in a dictionary: a stable sort by each column, from the last.
Value orderOfRows(Builder& b, Value rows) {
  const Expr width = rows->shape()[1];
  if (width == 1) return b.composite(Sort{}, {rowOf(b, rows, 1, 0)});
  const auto byColumn = [&](Expr iteration, const Builder::Values& order) -> Builder::LoopValues {
    const Value keys = b.gather(rowOf(b, rows, 1, width - 1 - iteration), order[0], 0);
    return {{b.gather(order[0], b.composite(Sort{}, {keys}), 0)}};
  };
  return b.loop(width, {b.iota(rows->shape()[0])}, byColumn).carried[0];
}

/// Whether each row differs from the one before it. NaN does not differ from NaN.
Value startsRun(Builder& b, Value rows) {
  const Expr count = rows->shape()[0];
  const Value before = b.slice(b.pad(rows, {1, 0}, {0, 0}), 0, 0, count);
  Value same = isEqual(b, rows, before);
  if (isFloat(rows->dtype())) same = eitherOf(b, same, bothOf(b, isNaN(b, rows), isNaN(b, before)));
  return eitherOf(b, isEqual(b, b.iota(count), 0.0), anyAlong(b, isFalse(b, same), {1}));
}

/// The vector that has `values[i]` at `order[i]`.
Value placedAt(Builder& b, Value order, Value values) {
  return b.scatter(b.broadcast(b.scalar(DType::I64, 0), order->shape()), order, values,
                   {.distinct = true});
}

Results importUnique(const OnnxNode& node, Builder& b) {
  const Value x = node.has("axis") ? node.input(0) : flattened(b, node.input(0));
  const int axis = node.axis(x->rank(), 0);
  const Expr count = x->shape()[axis];
  Axes others = allAxes(x->rank());
  std::erase(others, axis);
  const Expr width = elementCount(pick(x->shape(), others));
  others.insert(others.begin(), axis);
  const Value rows = b.reshape(b.permute(x, others), {count, width});

  const Value order = orderOfRows(b, rows);
  const Value isNew = startsRun(b, b.gather(rows, order, 0));
  const Value starts = chosenPositions(node, b, isNew);
  const Expr distinct = starts->shape()[0];
  const Value ends = b.slice(b.concat({starts, b.iota(1, count)}, 0), 0, 1, distinct);
  Value firsts = b.gather(order, starts, 0);
  Value counts = b.sub(ends, starts);
  Value runs = b.sub(b.scan(Opcode::Add, b.cast(isNew, DType::I64), 0), 1.0);
  if (!node.flag("sorted", true)) {
    const Value byAppearance = b.composite(Sort{}, {firsts});
    firsts = b.gather(firsts, byAppearance, 0);
    counts = b.gather(counts, byAppearance, 0);
    runs = b.gather(placedAt(b, byAppearance, b.iota(distinct)), runs, 0);
  }
  return std::vector{b.gather(x, firsts, axis), firsts, placedAt(b, order, runs), counts};
}

}  // namespace

Operators selectionOperators() {
  return {
      {"Compress", importCompress},
      {"NonZero", importNonZero},
      {"TopK", importTopK},
      {"Unique", importUnique},
  };
}

}  // namespace salicon::frontend
