// Determinants on a GPU: a small matrix for each thread, or a larger one for each block, whose
// warps take its rows.
#include "backend/common/signal/elimination.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

/// Past this size, a launch for each pivot on the whole GPU beats a few blocks.
constexpr int64_t kLargestForFewBlocks = 512;

/// Odd, so that a column lies in all the banks.
int64_t strideOfRows(int64_t size) { return size | 1; }

bool fitsSharedMemory(Value matrices, const CudaTarget& target) {
  const int64_t size = upperBound(matrices->shape()[1]);
  return size * strideOfRows(size) * bytesOf(matrices->dtype()) <= sharedBytesLimit(target);
}

KernelCandidates determinantCandidates(const KernelRequest& request, const CudaTarget& target) {
  const Value anchor = request.group.anchor;
  if (!anchor || !anchor->asComposite<Determinant>() || isNarrowFloat(anchor->dtype())) return {};
  const Value matrices = anchor->operands[0];
  if (fitsSharedMemory(matrices, target)) return {KernelCandidate()};
  if (upperBound(matrices->shape()[1]) > kLargestForFewBlocks &&
      upperBound(matrices->shape()[0]) < target.multiprocessors / 8) {
    return {};
  }
  return {{.needs = {.workspaces = {{"matrices", matrices->type}}}}};
}

void lowerDeterminant(Lowering& lowering, const Config& /*config*/, const CudaTarget& target) {
  kernel::Builder& b = lowering.b;
  const Value matrices = lowering.group.anchor->operands[0];
  const auto [count, size] = std::pair(matrices->shape()[0], matrices->shape()[1]);
  if (eliminatesInRegisters(lowering.group.anchor)) {
    const int threads = blockThreadsFor({}, count, target);
    b.launch(ceilDiv(count, threads), threads);
    const Expr matrix = b.task() * threads + b.thread();
    return b.when(less(matrix, count), [&] { eliminateInRegisters(lowering, {{matrix}}); });
  }
  const int64_t most = upperBound(size);
  const auto warps = static_cast<int>(std::clamp<int64_t>(most / 16, 1, 16));
  b.launch(count, warps * kWarpThreads);
  const Team warp{kWarpThreads};
  const EliminationCrew crew{.members = warp.size,
                             .teams = warps,
                             .member = warp.member(b.thread()),
                             .team = warp.index(b.thread()),
                             .combine =
                                 [&](Opcode combiner, const kernel::Vector& value) {
                                   return warp.reduce(b, combiner, value, warps * kWarpThreads);
                                 },
                             .wait = [&] { b.barrier(); }};
  if (!fitsSharedMemory(matrices, target)) {
    const kernel::Address first{lowering.reader.workspaces().at(0), b.task() * size * size};
    return eliminateInMemory(lowering, crew, b.task(), first, size);
  }
  const kernel::ArrayId shared =
      b.declare("matrix", kernel::Space::Shared, matrices->dtype(), most * strideOfRows(most));
  eliminateInMemory(lowering, crew, b.task(), {shared}, strideOfRows(most));
}

}  // namespace

const Template kDeterminant{"determinant", determinantCandidates, lowerDeterminant};

}  // namespace salicon::cuda
