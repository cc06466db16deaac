// Which of the CPU's schedules takes what.
#include "backend/cpu/cpu.h"
#include "backend/cpu/schedules.h"
#include "backend/schedule/lines.h"

namespace salicon {
namespace {

Choice choose(Value contract, const CpuTarget& target) {
  const MatrixProduct product(contract);
  if (product.suitsTiles()) return cpu::chooseVectorTiles(product, target);
  return {};
}

bool schedules(Value composite, const CpuTarget& target) {
  return composite->asComposite<Transform>() || cpu::suitsRows(composite) ||
         cpu::suitsAttention(composite, target);
}

}  // namespace

Advisor advise(const CpuTarget& target) {
  Advisor advisor;
  advisor.choose = [&](Value contract) { return choose(contract, target); };
  advisor.schedules = [&](Value composite) { return schedules(composite, target); };
  advisor.winogradTile = [&](Value node) { return cpu::chooseWinogradTile(node, target); };
  advisor.multipliesBytes = [&](Value contract) {
    return cpu::multipliesBytes(MatrixProduct(contract), target);
  };
  return advisor;
}

void lower(Lowering& lowering, const CpuTarget& target) {
  constexpr int64_t kTaskElements = 4096;
  const Value anchor = lowering.group.anchor;
  if (worksInLines(lowering.group)) return lowerLines(lowering, 1, kTaskElements);
  if (lowering.schedule() == Schedule::VectorTiles) return cpu::lowerVectorTiles(lowering, target);
  if (!anchor || !anchor->as<Composite>()) return cpu::lowerLoops(lowering, target);
  if (anchor->asComposite<Transform>()) return cpu::lowerTransform(lowering, target);
  if (anchor->asComposite<Attention>()) return cpu::lowerAttention(lowering, target);
  cpu::lowerRows(lowering, target);
}

}  // namespace salicon
