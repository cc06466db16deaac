// Scans, whose work along one axis has an order.
#include "backend/common/lines.h"

#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

KernelCandidates lineCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return KernelCandidates(worksInLines(request.group) ? 1 : 0);
}

void lowerLineKernel(Lowering& lowering, const Config& /*config*/, const CpuTarget& /*target*/) {
  lowerLines(lowering, /*threads=*/1, /*elementsPerThread=*/4096);
}

}  // namespace

const Template kLines{"lines", lineCandidates, lowerLineKernel};

}  // namespace salicon::cpu
