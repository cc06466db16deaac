// Scans, whose work along one axis has an order.
#include "backend/common/lines.h"

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

KernelCandidates lineCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  return KernelCandidates(worksInLines(request.group) ? 1 : 0);
}

void lowerLineKernel(Lowering& lowering, const Config& /*config*/, const CudaTarget& /*target*/) {
  lowerLines(lowering, 4 * kWarpThreads, /*elementsPerThread=*/1);
}

}  // namespace

const Template kLines{"lines", lineCandidates, lowerLineKernel};

}  // namespace salicon::cuda
