// Which of the CPU's schedules takes what.
#include "backend/common/lines.h"
#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels/schedules.h"

namespace salicon {
namespace {

KernelConfig choose(Value contract, const CpuTarget& target) {
  const Matmul matmul(contract);
  if (matmul.suitsTiles()) return cpu::chooseVectorTiles(matmul, target);
  return {};
}

bool schedules(Value composite, const CpuTarget& target) {
  return composite->asComposite<Transform>() || cpu::suitsRows(composite) ||
         cpu::suitsAttention(composite, target);
}

}  // namespace

TargetHooks targetHooks(const CpuTarget& target) {
  TargetHooks hooks;
  hooks.choose = [&](Value contract) { return choose(contract, target); };
  hooks.schedules = [&](Value composite) { return schedules(composite, target); };
  hooks.winogradTile = [&](Value node) { return cpu::chooseWinogradTile(node, target); };
  hooks.multipliesBytes = [&](Value contract) {
    return cpu::multipliesBytes(Matmul(contract), target);
  };
  return hooks;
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
