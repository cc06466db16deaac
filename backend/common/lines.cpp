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

}  // namespace

bool worksInLines(const Group& group) { return group.anchor && group.anchor->as<Scan>(); }

void lowerLines(Lowering& lowering, int threads, int64_t elementsPerThread) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Scan& scan = *anchor->as<Scan>();
  Shape starts = anchor->shape();
  const Expr length = std::exchange(starts[scan.axis], 1);
  const Expr lines = elementCount(starts);
  const int64_t share = std::max<int64_t>(elementsPerThread / upperBound(length), 1);

  b.launch(ceilDiv(lines, threads * share), threads);
  const Expr first = (b.task() * threads + b.thread()) * share;
  b.loop("line", min(share, lines - first),
         [&](Expr line) { scanLine(lowering, scan, unflatten(first + line, starts)); });
}

}  // namespace salicon
