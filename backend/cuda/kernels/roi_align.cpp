// RoiAlign on a GPU. A thread has a few channels of one bin, and its neighbours the next ones.
#include "backend/common/signal/roi_bins.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

KernelCandidates binCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  return roiAlignCandidates(request.group);
}

void lowerRoiAlign(Lowering& lowering, const Config& /*config*/, const CudaTarget& target) {
  // More channels than one load moves, since placing a sample takes more than reading it.
  constexpr int kMostChannels = 8;
  kernel::Builder& b = lowering.b;
  Shape grid = lowering.group.anchor->shape();
  int lanes = kMostChannels;
  while (!isMultipleOf(grid[3], lanes)) lanes /= 2;
  grid[3] = floorDiv(grid[3], lanes);
  const Expr count = elementCount(grid);
  const int threads = blockThreadsFor({}, count, target);
  b.launch(ceilDiv(count, threads), threads);
  const Expr index = b.task() * threads + b.thread();
  b.when(less(index, count), [&] {
    Coordinates at = unflatten(b.bind("item", index, count), grid);
    at[3] = at[3] * lanes + kernel::lane(lanes);
    poolBin(lowering, {at, always(), lanes});
  });
}

}  // namespace

const Template kRoiAlign{"roi_align", binCandidates, lowerRoiAlign};

}  // namespace salicon::cuda
