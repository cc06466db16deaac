#include "backend/common/lines.h"

#include <algorithm>
#include <utility>

namespace salicon {
namespace {

using kernel::Vector;

void scanLine(Lowering& lowering, const Scan& scan, Coordinates at) {
  kernel::Builder& b = lowering.b;
  const Value operand = lowering.group.anchor->operands[0];
  const DType dtype = computeType(operand->dtype());
  const kernel::Address total{b.declare("total", kernel::Space::Register, dtype, 1), 0};
  b.store(total, b.literal(identityOf(scan.combiner, dtype), 1));
  b.loop("along", operand->shape()[scan.axis], [&](Expr along) {
    at[scan.axis] = along;
    const Vector next =
        b.compute(scan.combiner, {b.load(total, 1), lowering.reader.read(operand, {at})});
    b.store(total, next);
    lowering.writer.write({at}, next);
  });
}

/// The result's buffer holds the data already.
void scatterOne(Lowering& lowering, const Scatter& scatter, Coordinates at) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Expr extent = anchor->shape()[scatter.axis];
  const Vector index = lowering.reader.read(anchor->operands[1], {at});
  Vector update = lowering.reader.read(anchor->operands[2], {at});
  const Vector isInside =
      b.compute(Opcode::And, {b.compute(Opcode::LessEqual, {b.index(0, 1), index}),
                              b.compute(Opcode::Less, {index, b.index(extent, 1)})});
  b.when(less(0, b.bind("inside", b.cast(isInside, DType::I64), 2)), [&] {
    at[scatter.axis] = b.bind("picked", index, extent);
    const kernel::Address address = lowering.reader.addressOf(anchor, {at});
    if (scatter.combiner) {
      update = b.compute(*scatter.combiner, {b.cast(b.load(address, 1), update.dtype), update});
    }
    b.store(address, b.cast(update, b.array(address.array).dtype));
  });
}

}  // namespace

bool worksInLines(const Group& group) {
  return group.anchor && (group.anchor->as<Scan>() || group.anchor->as<Scatter>());
}

void lowerLines(Lowering& lowering, int threads, int64_t elementsPerThread) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const auto* scan = anchor->as<Scan>();
  const auto* scatter = anchor->as<Scatter>();
  const int axis = scan ? scan->axis : scatter->axis;
  Shape starts = anchor->operands.back()->shape();
  const Expr length = scatter && scatter->distinct ? 1 : std::exchange(starts[axis], 1);
  const Expr lines = elementCount(starts);
  const int64_t share = std::max<int64_t>(elementsPerThread / upperBound(length), 1);

  b.launch(ceilDiv(lines, threads * share), threads);
  const Expr first = (b.task() * threads + b.thread()) * share;
  b.loop("line", min(share, lines - first), [&](Expr line) {
    Coordinates at = unflatten(first + line, starts);
    if (scan) return scanLine(lowering, *scan, at);
    b.loop("along", length, [&, start = at[axis]](Expr along) {
      at[axis] = start + along;
      scatterOne(lowering, *scatter, at);
    });
  });
}

}  // namespace salicon
