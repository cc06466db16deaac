// Which of CUDA's schedules takes what.
#include "backend/cuda/cuda.h"
#include "backend/cuda/schedules.h"
#include "backend/schedule/lines.h"

namespace salicon {
namespace {

bool usesTensorCores(const Contract& contract, const CudaTarget& target) {
  return (contract.factor != DType::F32 || contract.allowsTF32) &&
         cuda::hasTensorCoresFor(contract.factor, target);
}

/// With fewer rows or columns a tile is mostly padding, and the product is bound by memory.
bool fillsTiles(const MatrixProduct& product) {
  return product.suitsTiles() && product.rows().bounds().max >= 4 &&
         product.columns().bounds().max >= 8;
}

Choice chooseSchedule(Value node, const CudaTarget& target) {
  const MatrixProduct product(node);
  const Contract& contract = *node->as<Contract>();
  if (!fillsTiles(product)) {
    // Computed weights need panels. These keep each column whole, for the matrix-vector kernel.
    const bool needsPanel = product.suitsTiles() && product.hasComputedWeights();
    const auto columns = needsPanel ? std::optional(Panel{1, cuda::kWarpThreads}) : std::nullopt;
    return {.panel = product.sharedPanel() ? product.sharedPanel() : columns};
  }
  if (!usesTensorCores(contract, target)) return cuda::chooseRegisterTiles(product, target);
  Choice choice = cuda::chooseTensorCores(product, target);
  // An image of floats has its channels padded already. Bytes show only once they are multiplied.
  if (contract.factor == DType::U8 && product.parts().depth.size() > 1 && product.rhs()->foldable) {
    choice.termsTogether = cuda::kVectorBytes;
  }
  return choice;
}

Choice choose(Value node, const CudaTarget& target) {
  Choice choice = chooseSchedule(node, target);
  choice.computesRhs = choice.panel && MatrixProduct(node).hasComputedWeights();
  return choice;
}

bool schedules(Value composite, const CudaTarget& target) {
  if (!composite->asComposite<Attention>()) return cuda::suitsRows(composite, target);
  return cuda::chooseAttention(composite, target).schedule == Schedule::TensorCores;
}

}  // namespace

Advisor advise(const CudaTarget& target) {
  Advisor advisor;
  advisor.choose = [&](Value contract) { return choose(contract, target); };
  advisor.schedules = [&](Value composite) { return schedules(composite, target); };
  advisor.chooseAttention = [&](Value node) { return cuda::chooseAttention(node, target); };
  advisor.multipliesBytes = [&](Value contract) {
    return cuda::hasTensorCoresFor(DType::U8, target) && fillsTiles(MatrixProduct(contract));
  };
  advisor.mergesProducts = true;
  advisor.channelsTogether = [&](Value, DType factor) {
    return isNarrowFloat(factor) && cuda::hasTensorCoresFor(factor, target)
               ? cuda::kVectorBytes / bytesOf(factor)
               : 1;
  };
  return advisor;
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
