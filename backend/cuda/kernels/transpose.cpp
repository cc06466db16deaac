// Transposes, and whatever is fused with them. A block computes a tile in the order that reads
// memory forwards, and writes it from shared memory in the order of the result.
#include <algorithm>

#include "backend/common/mapping.h"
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

/// How many of the group's loads are scattered, where neighbours lie along this axis.
int scatteredAlong(Lowering& lowering, int axis) {
  MaskedIndex pair{.at = Coordinates(lowering.group.results[0]->rank()), .lanes = 2};
  pair.at[axis] = kernel::lane(2);
  const auto read = [&](Expr) { lowering.reader.computeResults(pair, std::nullopt); };
  return countScatteredAccesses(lowering.b, {1, read});
}

/// The result is a matrix whose rows are the first `split` axes of `order`.
void transposeTiles(Lowering& lowering, const Axes& order, size_t split) {
  Builder& b = lowering.b;
  const Value result = lowering.group.results[0];
  const Shape shape = pick(result->shape(), order);
  const std::span outer = std::span(shape).first(split);
  const std::span inner = std::span(shape).subspan(split);
  const Shape grid{ceilDiv(elementCount(outer), kSide), ceilDiv(elementCount(inner), kSide)};
  b.launch(elementCount(grid), kTransposeThreads);
  const Coordinates tile = unflatten(b.task(), grid);

  const auto select = [&](Expr down, Expr across) {
    const Expr row = tile[0] * kSide + down;
    const Expr column = tile[1] * kSide + across;
    Coordinates position = unflatten(row, outer);
    for (Expr coordinate : unflatten(column, inner)) position.push_back(coordinate);
    return MaskedIndex{pick(position, inversePermutation(order)),
                       both(less(row, elementCount(outer)), less(column, elementCount(inner)))};
  };
  const kernel::ArrayId shared =
      b.declare("tile", kernel::Space::Shared, computeType(result->dtype()), kSide * kPitch);
  dealToThreads(b, kTransposeThreads, kSide, kSide, [&](Expr, Expr across, Expr down) {
    b.store({shared, down * kPitch + across},
            lowering.reader.computeResults(select(down, across), std::nullopt).front());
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
  Lowering lowering(*request.plan, *request.launch);
  const Axes order = lowering.writer.traversal();
  const Shape shape = pick(lowering.group.results[0]->shape(), order);
  if (elementCount(shape).bounds().max < kSide * kSide) return {};

  int fewest = scatteredAlong(lowering, order.back());
  size_t best = 0;
  for (size_t split = order.size() - 1; split > 0 && fewest > 0; --split) {
    const bool isLong = shape[split - 1].bounds().max >= kShortestSide / 4 &&
                        elementCount(std::span(shape).first(split)).bounds().max >= kShortestSide &&
                        elementCount(std::span(shape).subspan(split)).bounds().max >= kShortestSide;
    if (!isLong) continue;
    if (const int scattered = scatteredAlong(lowering, order[split - 1]); scattered < fewest) {
      fewest = scattered;
      best = split;
    }
  }
  if (best == 0) return {};
  return {{.config = {{{"outer_axes", {static_cast<int64_t>(best)}}}}}};
}

void lowerTranspose(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  transposeTiles(lowering, lowering.writer.traversal(), config["outer_axes"]);
}

}  // namespace

const Template kTranspose{"transpose", transposeCandidates, lowerTranspose};

}  // namespace salicon::cuda
