// NonMaxSuppression. Each class of each image is a *line* of boxes. A composite finds those that
// each line keeps, and they are then listed one line after another.
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

/// A scalar input, or null if it is absent or empty.
Value optionalScalar(const OnnxNode& node, Builder& b, int index) {
  if (!node.hasInput(index) || elementCount(node.input(index)->shape()) == 0) return nullptr;
  return toScalar(b, node.input(index));
}

/// The most boxes that a line can keep, as far as that is known when compiling.
Expr mostKept(const OnnxNode& node, Value limit) {
  const Expr boxes = node.input(1)->shape()[2];
  const std::optional<Elements> known = node.knownElements(limit);
  if (!known) return boxes;
  // Exporters write "no limit" as the largest integer, which no difference could hold.
  const Expr given = known->front();
  return given.bounds().min >= boxes.bounds().max ? boxes : min(boxes, max(given, 0));
}

/// The rows of image, class and box, from the result of the composite.
Value listKept(const OnnxNode& node, Builder& b, Value kept) {
  const Shape& shape = kept->shape();
  const Value lines = b.cast(mergeLeadingAxes(b, kept, 2), DType::I64);
  const Value counts = rowOf(b, lines, 1, 0);
  const Value starts = b.scan(Opcode::Add, b.padAxis(counts, 0, 1, 0), 0);
  const Expr lineCount = shape[0] * shape[1];
  const Expr total = node.bindExtent(rowOf(b, starts, 0, lineCount), lineCount * (shape[2] - 1));

  const Value rows = b.reshape(b.iota(total), {1, total});
  const Value begun = b.composite(SearchSorted{}, {withAxis(b, starts, 0), rows});
  const Value line = b.reshape(b.sub(begun, 1.0), {total, 1});
  const Value rank = b.sub(b.reshape(rows, {total, 1}), b.gather(starts, line, 0));
  const Value box = gatherPositions(b, lines, {line, b.add(rank, 1.0)}, {total, 1});
  const Value classes = b.dimension(shape[1]);
  return b.concat({b.div(line, classes), b.map(Opcode::Rem, {line, classes}), box}, 1);
}

Value importNonMaxSuppression(const OnnxNode& node, Builder& b) {
  const Value scores = widen(b, node.input(1));
  const Shape& shape = scores->shape();
  if (shape.size() != 3 || node.input(0)->rank() != 3) {
    refuse("boxes of {} and scores of {} must each have 3 axes", toString(node.input(0)->shape()),
           toString(shape));
  }
  const Value boxes = widen(
      b, b.conform(node.input(0), {shape[0], shape[2], 4}, "the extents of boxes and scores"));
  const Value first = b.slice(boxes, 2, 0, 2);
  const Value second = b.slice(boxes, 2, 2, 2);
  const bool centered = node.flag("center_point_box");
  // Each corner has its own half of the size, so that neither needs it stored.
  const Value lower = centered ? b.add(first, b.mul(second, -0.5)) : b.min(first, second);
  const Value upper = centered ? b.add(first, b.mul(second, 0.5)) : b.max(first, second);

  const auto givenOrZero = [&](int index, DType dtype) {
    const Value value = optionalScalar(node, b, index);
    return value ? b.cast(value, dtype) : b.scalar(dtype, 0);
  };
  const Value limit = givenOrZero(2, DType::I64);
  std::vector operands{lower, upper, scores, limit, givenOrZero(3, boxes->dtype())};
  if (const Value threshold = optionalScalar(node, b, 4)) {
    operands.push_back(b.cast(threshold, scores->dtype()));
  }
  return listKept(node, b, b.composite(NonMaxSuppression{mostKept(node, limit)}, operands));
}

}  // namespace

Operators suppressionOperators() { return {{"NonMaxSuppression", importNonMaxSuppression}}; }

}  // namespace salicon::frontend
