#include "backend/cuda/cuda.h"

#include <array>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/tile_cost.h"

namespace salicon {
namespace {

constexpr std::array kCudaTemplates{
#define TEMPLATE(name) &cuda::name,
#include "backend/cuda/kernels/templates.def"
#undef TEMPLATE
};

}  // namespace

TargetHooks targetHooks(const CudaTarget& target) {
  TargetHooks hooks;
  hooks.candidates = [&](const KernelRequest& request) {
    return candidatesFrom<CudaTarget>(kCudaTemplates, request, target, cuda::rooflineOf(target));
  };
  hooks.multipliesBytes = [&](Value contract) {
    return cuda::hasTensorCoresFor(DType::U8, target) && cuda::fillsTiles(Matmul(contract));
  };
  hooks.hasFloat8 = cuda::hasTensorCoresFor(DType::F8E4M3FN, target);
  hooks.mergesMatmuls = true;
  hooks.plansOneToken = true;
  hooks.hasSizeClasses = true;
  hooks.countsLoops = true;
  hooks.groupsScatters = true;
  hooks.sortedRun = 2048;
  hooks.channelsTogether = [&](Value, DType operandType) {
    return isNarrowFloat(operandType) && cuda::hasTensorCoresFor(operandType, target)
               ? cuda::kVectorBytes / bytesOf(operandType)
               : 1;
  };
  return hooks;
}

void lower(Lowering& lowering, const KernelCandidate& candidate, const CudaTarget& target) {
  lowerWith<CudaTarget>(kCudaTemplates, lowering, candidate, target);
}

}  // namespace salicon
