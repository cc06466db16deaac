// RoiAlign on the CPU. Several vectors of channels share the work of placing each sample.
#include "backend/common/signal/roi_bins.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

KernelCandidates binCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return roiAlignCandidates(request.group);
}

void lowerRoiAlign(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  constexpr int kMostBytes = 512;
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Shape& shape = anchor->shape();
  int lanes = shape[3] == 1 ? 1 : lanesFor(target, upperBound(shape[3]));
  while (2 * lanes * bytesOf(anchor->dtype()) <= std::min(kMostBytes, 8 * target.vectorBytes) &&
         isMultipleOf(shape[3], int64_t{2} * lanes)) {
    lanes *= 2;
  }
  // A task has all the bins of its channels, which are neighbours if channels come first.
  const Shape grid{shape[0], ceilDiv(shape[3], lanes)};
  b.launch(elementCount(grid));
  const Coordinates task = unflatten(b.task(), grid);
  const Expr channels = task[1] * lanes + kernel::lane(lanes);
  b.loopNest("bin", {shape[1], shape[2]}, 0, [&](const Coordinates& bin) {
    poolBin(lowering, {{task[0], bin[0], bin[1], channels}, less(channels, shape[3]), lanes});
  });
}

}  // namespace

const Template kRoiAlign{"roi_align", binCandidates, lowerRoiAlign};

}  // namespace salicon::cpu
