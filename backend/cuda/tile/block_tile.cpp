#include "backend/cuda/tile/block_tile.h"

#include <algorithm>

#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/rates.h"
#include "backend/cuda/tile/tile_order.h"

namespace salicon::cuda {

using kernel::Address;
using kernel::ArrayId;
using kernel::Builder;

BlockTile::BlockTile(Lowering& lowering, const Matmul& matmul, const Tiling& tiling, int threads,
                     const CudaTarget& target)
    : lowering_(lowering), tiling_(tiling), threads_(threads) {
  Builder& b = lowering.b;
  b.launch(elementCount(matmul.grid(tiling_.block)) * tiling_.splits, threads);
  index_ = floorDiv(b.task(), tiling_.splits);
  share_ = mod(b.task(), tiling_.splits);

  const Coordinates at = tileAt(b, matmul, tiling_.block, index_, ratesOf(target).cachedBytes());
  batch_ = at[0];
  firstRow_ = at[1] * tiling_.block.m;
  firstColumn_ = at[2] * tiling_.block.n;

  allSteps_ = ceilDiv(matmul.k(), tiling_.block.k);
  const Expr stepsInAShare = ceilDiv(allSteps_, tiling_.splits);
  firstStep_ = share_ * stepsInAShare;
  steps_ = min(stepsInAShare, allSteps_ - firstStep_);
  if (tiling_.splits > 1 && !allSteps_.isConstant()) {
    // A short K leaves some blocks no step. They still fetch one, and add nothing of it.
    firstStep_ = min(firstStep_, allSteps_ - 1);
    steps_ = max(steps_, 0);
  }
}

Expr BlockTile::firstKOf(Expr step) const {
  // The symbol's bounds are what prove that whole steps need no mask.
  return lowering_.b.bind("fetched", firstStep_ + step, allSteps_) * tiling_.block.k;
}

void BlockTile::finish(ArrayId accumulators, const std::function<void()>& write) const {
  if (tiling_.splits == 1) return write();
  constexpr int kLanes = 4;
  Builder& b = lowering_.b;
  const ArrayId partials = lowering_.reader.workspaces().at(0);
  const ArrayId counters = lowering_.reader.workspaces().at(1);
  const int64_t vectors = b.array(accumulators).size / kLanes;
  // The same thread of each block holds the same results, so the sums stay in the threads' order.
  const auto partial = [&](Expr share, Expr i) {
    const Expr vector = ((index_ * tiling_.splits + share) * vectors + i) * threads_ + b.thread();
    return b.vectorAt(partials, vector, kLanes);
  };
  const auto own = [&](Expr i) { return b.vectorAt(accumulators, i, kLanes); };

  b.unroll("i", vectors, [&](Expr i) { partial(share_, i) = own(i); });
  b.when(b.holds("last", b.arrive({counters, index_}, tiling_.splits)), [&] {
    // Unrolled over the shares, this would have every load in flight at once, and spill.
    const kernel::Array shape = b.array(accumulators);
    const ArrayId totals = declareFilled(b, "totals", Scalar::of(shape.dtype, 0), shape.size);
    const auto total = [&](Expr i) { return b.vectorAt(totals, i, kLanes); };
    const auto add = [&](const std::function<kernel::Ref(Expr i)>& term) {
      b.unroll("i", vectors, [&](Expr i) { total(i) += term(i); });
    };
    const auto addShares = [&](Expr first, Expr end) {
      b.loop("share", end - first,
             [&](Expr next) { add([&](Expr i) { return partial(first + next, i); }); });
    };
    addShares(0, share_);
    add(own);
    addShares(share_ + 1, tiling_.splits);
    b.unroll("i", vectors, [&](Expr i) { own(i) = total(i); });
    write();
  });
}

namespace {

Expr any(const char* name, Expr count) { return Expr::symbol(name, {0, upperBound(count) - 1}); }

}  // namespace

int resultBytes(const Lowering& lowering) {
  const Value result = lowering.group.results[0];
  const Address first = lowering.reader.addressOf(result, {Coordinates(result->rank())});
  return bytesOf(lowering.b.array(first.array).dtype);
}

bool rowsAreMisaligned(Lowering& lowering, const Matmul& matmul, int run) {
  if (lowering.writer.traversal().back() != matmul.parts().n.back()) return false;
  // One run more than there are, since a tile may reach past the last.
  const Expr columns = any("%column", ceilDiv(matmul.n(), run) + 1) * run + kernel::lane(run);
  const kernel::Kernel trial = lowering.b.dryRun([&] {
    lowering.writer.write(
        matmul.ofResult(any("%batch", matmul.batches()), any("%row", matmul.m()), columns, run),
        lowering.b.literal(Scalar::of(matmul.accumulator(), 0), run));
  });
  const auto* store = trial.body.back().as<kernel::Store>();
  return store && !isAlignedRun(store->address, run, run);
}

bool liesAlongRows(Lowering& lowering, const Matmul& matmul, int lanes) {
  const auto anyRun = [&](const char* name, Expr count) {
    return any(name, ceilDiv(count, lanes)) * lanes + kernel::lane(lanes);
  };
  const auto isRun = [&](Expr row, Expr k) {
    const std::optional<Address> address = lowering.reader.locate(
        matmul.lhs(), matmul.ofLhs(any("%batch", matmul.batches()), row, k, lanes));
    return address && strideOf(address->offset, kernel::lane(lanes)) == 1;
  };
  return isRun(anyRun("%row", matmul.m()), any("%k", matmul.k())) &&
         !isRun(any("%row", matmul.m()), anyRun("%k", matmul.k()));
}

}  // namespace salicon::cuda
