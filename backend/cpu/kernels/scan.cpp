// Scans on the CPU. Where memory runs across the lines, a vector holds the totals of many.
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

KernelCandidates scanCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return KernelCandidates(request.group.anchor && request.group.anchor->as<Scan>() ? 1 : 0);
}

void lowerScan(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  kernel::Builder& b = lowering.b;
  const Value operand = lowering.group.anchor->operands[0];
  const Scan& scan = *lowering.group.anchor->as<Scan>();
  const Expr length = operand->shape()[scan.axis];

  // The lines' axes, in the order of memory.
  Axes order = lowering.writer.traversal();
  const auto inner = static_cast<size_t>(order.end() - std::ranges::find(order, scan.axis) - 1);
  std::erase(order, scan.axis);
  const Runs runs = Runs(pick(operand->shape(), order), inner, target).widened(4);

  const auto scanLines = [&](const MaskedIndex& lines) {
    MaskedIndex at{Coordinates(operand->rank()), lines.mask, lines.lanes};
    for (size_t i = 0; i < order.size(); ++i) at.at[order[i]] = lines.at[i];
    const Scalar identity = identityOf(scan.combiner, computeType(operand->dtype()));
    const kernel::Ref total = b.variable("total", b.literal(identity, at.lanes));
    b.loop("along", length, [&](Expr along) {
      at.at[scan.axis] = along;
      const kernel::Vector next =
          kernel::compute(scan.combiner, {total, lowering.reader.read(operand, at)});
      total = next;
      lowering.writer.write(at, next);
    });
  };
  Shape units = runs.outer;
  units.push_back(runs.vectors());
  const auto scanUnit = [&](Coordinates position) {
    const Expr vector = position.back();
    position.pop_back();
    runs.walk(b, position, vector, 1, scanLines);
  };
  launchAll(b, {overUnits(b, units, upperBound(length), scanUnit)}, 1);
}

}  // namespace

const Template kScan{"scan", scanCandidates, lowerScan};

}  // namespace salicon::cpu
