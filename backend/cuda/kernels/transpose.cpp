// Transposes, and whatever is fused with them. A block computes a tile in the order that reads
// memory forwards, and writes it from shared memory in the order of the result.
#include <algorithm>

#include "backend/common/transposition.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Vector;

constexpr int kTransposeThreads = 256;
constexpr int64_t kSide = kWarpThreads;
/// The padding puts a column of the tile in different banks.
constexpr int64_t kPitch = kSide + 1;
/// Along a shorter side most of a warp would be idle.
constexpr int64_t kShortestSide = kSide / 2;

void transposeTiles(Lowering& lowering, const Transposition& matrix) {
  Builder& b = lowering.b;
  const Value result = lowering.group.results[0];
  const Shape grid{ceilDiv(matrix.rows(), kSide), ceilDiv(matrix.columns(), kSide)};
  b.launch(elementCount(grid), kTransposeThreads);
  const Coordinates tile = unflatten(b.task(), grid);

  const auto select = [&](Expr down, Expr across) {
    const Expr row = tile[0] * kSide + down;
    const Expr column = tile[1] * kSide + across;
    return MaskedIndex{matrix.positionOf({}, row, column),
                       both(less(row, matrix.rows()), less(column, matrix.columns()))};
  };
  const kernel::ArrayId shared =
      b.declare("tile", kernel::Space::Shared, computeType(result->dtype()), kSide * kPitch);
  dealToThreads(b, kTransposeThreads, kSide, kSide, [&](Expr, Expr across, Expr down) {
    b.store({shared, down * kPitch + across},
            lowering.reader.computeResults(lowering.group.results, select(down, across)).front());
  });
  b.barrier();
  dealToThreads(b, kTransposeThreads, kSide, kSide, [&](Expr, Expr down, Expr across) {
    const kernel::Address address = lowering.reader.addressOf(result, select(down, across));
    const Vector element = b.load({shared, down * kPitch + across}, 1);
    b.store(address, cast(element, b.array(address.array).dtype));
  });
}

KernelCandidates transposeCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  if (!request.launch || request.group.anchor || request.group.results.size() != 1) return {};
  if (request.group.results[0]->as<Stack>()) return {};
  Lowering lowering(*request.plan, *request.launch);
  const size_t rank = lowering.group.results[0]->rank();
  if (upperBound(elementCount(lowering.group.results[0]->shape())) < kSide * kSide) return {};

  int fewest = Transposition(lowering, rank - 1, rank - 1).scatteredLoads(2);
  size_t best = 0;
  for (size_t split = rank - 1; split > 0 && fewest > 0; --split) {
    const Transposition matrix(lowering, 0, split);
    const bool isLong =
        upperBound(matrix.rowAxes().back()) >= kShortestSide / 4 &&
        std::min(upperBound(matrix.rows()), upperBound(matrix.columns())) >= kShortestSide;
    if (!isLong) continue;
    const int scattered = Transposition(lowering, split - 1, split).scatteredLoads(2);
    if (scattered < fewest) {
      fewest = scattered;
      best = split;
    }
  }
  if (best == 0) return {};
  return {{.config = {{{"outer_axes", {static_cast<int64_t>(best)}}}}}};
}

void lowerTranspose(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  transposeTiles(lowering, Transposition(lowering, 0, config["outer_axes"]));
}

}  // namespace

const Template kTranspose{"transpose", transposeCandidates, lowerTranspose};

}  // namespace salicon::cuda
