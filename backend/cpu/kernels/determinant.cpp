// Determinants on the CPU: a small matrix in each lane, or a larger one for each task.
#include "backend/common/signal/elimination.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/task_memory.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

Expr strideOfRows(Expr size, const CpuTarget& target) {
  const int lanes = lanesFor(target, upperBound(size));
  return ceilDiv(size, lanes) * lanes;
}

TaskMemory matrixMemory(Value determinant, const CpuTarget& target) {
  const int64_t most = upperBound(determinant->operands[0]->shape()[1]);
  const TensorType matrix{determinant->dtype(), {most * strideOfRows(most, target)}};
  return {determinant->shape(), {{"matrix", matrix}}};
}

KernelCandidates determinantCandidates(const KernelRequest& request, const CpuTarget& target) {
  const Value anchor = request.group.anchor;
  if (!anchor || !anchor->asComposite<Determinant>() || isNarrowFloat(anchor->dtype())) return {};
  return {{.needs = matrixMemory(anchor, target).needs()}};
}

void lowerDeterminant(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Expr size = anchor->operands[0]->shape()[1];
  const int64_t most = upperBound(size);
  if (eliminatesInRegisters(anchor)) {
    const Runs runs(anchor->shape(), 1, target);
    const auto computeVector = [&](const Coordinates& at) {
      eliminateInRegisters(lowering, runs.select({}, at[0], false));
    };
    return launchAll(b, {overUnits(b, {runs.vectors()}, 4 * most * most * most, computeVector)}, 1);
  }
  const auto computeOne = [&](const Coordinates& at, const std::vector<TaskMemory::Place>& arrays) {
    eliminateInMemory(lowering, {.lanes = lanesFor(target, most)}, at[0],
                      {arrays[0].array, arrays[0].start}, strideOfRows(size, target));
  };
  matrixMemory(anchor, target).launch(lowering, 4 * most * most, computeOne);
}

}  // namespace

const Template kDeterminant{"determinant", determinantCandidates, lowerDeterminant};

}  // namespace salicon::cpu
