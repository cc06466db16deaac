// CUDA's kernels for indexing by data.
#include "backend/common/indexing/lookups.h"
#include "backend/common/indexing/scatter.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {
namespace {

constexpr int kIndexingThreads = 4 * kWarpThreads;

KernelCandidates scatterCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  return KernelCandidates(request.group.anchor && request.group.anchor->as<Scatter>() ? 1 : 0);
}

void lowerScatterKernel(Lowering& lowering, const Config& /*config*/,
                        const CudaTarget& /*target*/) {
  const int lanes = lanesFor(lowering, scatteredRowLength(lowering.group.anchor));
  lowerScatter(lowering, {kIndexingThreads, lanes});
}

KernelCandidates lookupCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  return KernelCandidates(isLookup(request.group) ? 1 : 0);
}

void lowerLookupKernel(Lowering& lowering, const Config& /*config*/, const CudaTarget& /*target*/) {
  lowerLookup(lowering, {kIndexingThreads});
}

}  // namespace

const Template kScatter{"scatter", scatterCandidates, lowerScatterKernel};
const Template kLookup{"lookup", lookupCandidates, lowerLookupKernel};

}  // namespace salicon::cuda
