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
  const kernel::Ref total = b.variable("total", b.literal(identityOf(scan.combiner, dtype), 1));
  b.loop("along", operand->shape()[scan.axis], [&](Expr along) {
    at[scan.axis] = along;
    const Vector next =
        kernel::compute(scan.combiner, {total, lowering.reader.read(operand, {at})});
    total = next;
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
  b.when(b.holds("inside", (0 <= index) & (index < b.index(extent, 1))), [&] {
    at[scatter.axis] = b.bind("picked", index, extent);
    const kernel::Address address = lowering.reader.addressOf(anchor, {at});
    if (scatter.combiner) {
      update = kernel::compute(*scatter.combiner, {cast(b.load(address, 1), update.dtype), update});
    }
    b.store(address, cast(update, b.array(address.array).dtype));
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
