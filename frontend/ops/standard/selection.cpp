// Operators that choose elements by their values, so that data decides their results' extents.
#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/graph/definitions.h"

namespace salicon::frontend {
namespace {

Value flattened(Builder& b, Value x) { return mergeLeadingAxes(b, x, x->rank()); }

/// The positions at which a vector of conditions holds. Their number is the node's own extent.
Value chosenPositions(const OnnxNode& node, Builder& b, Value condition) {
  const Expr count = node.bindExtent(countAlong(b, condition, {0}), condition->shape()[0]);
  return b.composite(NonZero{count}, {condition});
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

Results importTopK(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  const int axis = node.axis(x->rank(), -1);
  const Expr extent = x->shape()[axis];
  const Expr count = countOfTop(node, b, extent);
  b.require(
      both(lessEqual(0, count), lessEqual(count, extent)),
      fmt::format("K is {}, and the axis has {} elements", toString(count), toString(extent)));
  const bool largest = node.flag("largest", true);
  // Across the innermost axis, a reduction has a vector of lines where a Sort would have one.
  const bool isAcross = elementCount(std::span(x->shape()).subspan(axis + 1)) != 1;
  const Value positions = count == 1 && largest && isAcross
                              ? positionOfExtreme(b, Opcode::Max, x, axis, false)
                              : b.composite(Sort{axis, largest, count}, {x});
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
  Value runs = b.sub(runningCount(b, isNew), 1.0);
  if (!node.flag("sorted", true)) {
    const DType narrowest = count.bounds().max <= INT32_MAX ? DType::I32 : DType::I64;
    const Value byAppearance = b.composite(Sort{}, {b.cast(firsts, narrowest)});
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
