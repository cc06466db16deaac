// Which of CUDA's schedules takes what.
#include "backend/common/lines.h"
#include "backend/cuda/cuda.h"
#include "backend/cuda/kernels/schedules.h"

namespace salicon {
namespace {

bool usesTensorCores(const Contract& contract, const CudaTarget& target) {
  return (contract.operandType != DType::F32 || contract.allowsTF32) &&
         cuda::hasTensorCoresFor(contract.operandType, target);
}

/// With fewer rows or columns a tile is mostly padding, and the matmul is bound by memory.
bool fillsTiles(const Matmul& matmul) {
  return matmul.suitsTiles() && matmul.m().bounds().max >= 4 && matmul.n().bounds().max >= 8;
}

KernelConfig chooseSchedule(Value node, const CudaTarget& target) {
  const Matmul matmul(node);
  const Contract& contract = *node->as<Contract>();
  if (!fillsTiles(matmul)) {
    // Computed weights need panels. These keep each column whole, for the matrix-vector kernel.
    const bool needsPanel = matmul.suitsTiles() && matmul.hasComputedWeights();
    const auto columns = needsPanel ? std::optional(Panel{1, cuda::kWarpThreads}) : std::nullopt;
    return {.panel = matmul.sharedPanel() ? matmul.sharedPanel() : columns};
  }
  if (!usesTensorCores(contract, target)) return cuda::chooseRegisterTiles(matmul, target);
  KernelConfig config = cuda::chooseTensorCores(matmul, target);
  // An image of floats has its channels padded already. Bytes show only once they are multiplied.
  if (contract.operandType == DType::U8 && matmul.parts().k.size() > 1 && matmul.rhs()->foldable) {
    config.alignmentOfK = cuda::kVectorBytes;
  }
  return config;
}

KernelConfig choose(Value node, const CudaTarget& target) {
  KernelConfig config = chooseSchedule(node, target);
  config.computesRhs = config.panel && Matmul(node).hasComputedWeights();
  return config;
}

bool schedules(Value composite, const CudaTarget& target) {
  if (!composite->asComposite<Attention>()) return cuda::suitsRows(composite, target);
  return cuda::chooseAttention(composite, target).schedule == Schedule::TensorCores;
}

}  // namespace

TargetHooks targetHooks(const CudaTarget& target) {
  TargetHooks hooks;
  hooks.choose = [&](Value contract) { return choose(contract, target); };
  hooks.schedules = [&](Value composite) { return schedules(composite, target); };
  hooks.chooseAttention = [&](Value node) { return cuda::chooseAttention(node, target); };
  hooks.multipliesBytes = [&](Value contract) {
    return cuda::hasTensorCoresFor(DType::U8, target) && fillsTiles(Matmul(contract));
  };
  hooks.mergesMatmuls = true;
  hooks.channelsTogether = [&](Value, DType factor) {
    return isNarrowFloat(factor) && cuda::hasTensorCoresFor(factor, target)
               ? cuda::kVectorBytes / bytesOf(factor)
               : 1;
  };
  return hooks;
}

void lower(Lowering& lowering, const CudaTarget& target) {
  const Value anchor = lowering.group.anchor;
  if (worksInLines(lowering.group)) return lowerLines(lowering, 4 * cuda::kWarpThreads, 1);
  if (anchor && anchor->asComposite<Attention>()) return cuda::lowerAttention(lowering);
  if (anchor && anchor->as<Composite>()) return cuda::lowerRows(lowering, target);
  if (lowering.schedule() == Schedule::TensorCores) return cuda::lowerTensorCores(lowering, target);
  if (lowering.schedule() == Schedule::RegisterTiles) return cuda::lowerRegisterTiles(lowering);
  if (!anchor && cuda::lowerTranspose(lowering)) return;
  if (anchor && anchor->as<Contract>() &&
      (cuda::lowerMatrixVector(lowering, target) || cuda::lowerDepthwise(lowering, target))) {
    return;
  }
  cuda::lowerThreads(lowering, target);
}

}  // namespace salicon
