// Scans and Scatters, whose work along one axis has an order.
#include "backend/common/lines.h"

#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {

const Template kLines{
    "lines",
    [](const KernelRequest& request, const CpuTarget&) { return linesCandidates(request.group); },
    [](Lowering& lowering, const Config&, const CpuTarget&) {
      lowerLines(lowering, /*threads=*/1, /*elementsPerThread=*/4096);
    }};

}  // namespace salicon::cpu
