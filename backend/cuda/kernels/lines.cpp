// Scans and Scatters, whose work along one axis has an order.
#include "backend/common/lines.h"

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {

const Template kLines{
    "lines",
    [](const KernelRequest& request, const CudaTarget&) { return linesCandidates(request.group); },
    [](Lowering& lowering, const Config&, const CudaTarget&) {
      lowerLines(lowering, 4 * kWarpThreads, /*elementsPerThread=*/1);
    }};

}  // namespace salicon::cuda
