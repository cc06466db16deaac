#include "backend/cuda/hopper/tile_scheduler.h"

#include "backend/cuda/tile/tile_order.h"

namespace salicon::cuda {

using kernel::ArrayId;

TileScheduler::TileScheduler(Lowering& lowering, const Matmul& matmul,
                             const WarpgroupTiling& tiling, int threads, int64_t cachedBytes)
    : lowering_(lowering),
      b_(lowering.b),
      matmul_(matmul),
      tiling_(tiling),
      cachedBytes_(cachedBytes),
      grid_(matmul.grid(tiling.cluster())),
      allSteps_(ceilDiv(matmul.k(), tiling.block.k)) {
  const Expr tiles = elementCount(grid_);
  const Expr tasks = tiles * tiling.splits * tiling.clusterBlocks;
  b_.launchPersistent(tasks, threads, kMostPersistentBlocks, tiling.clusterBlocks);
  const Expr lastBlock =
      b_.bind("finalBlock", b_.define(kernel::Intrinsic{"lastBlock"}, {}, DType::I32, 1),
              min(tasks, kMostPersistentBlocks));
  worker_ = floorDiv(b_.task(), tiling.clusterBlocks);
  workers_ = floorDiv(lastBlock, tiling.clusterBlocks) + 1;
  if (tiling.splits == 1) return;

  const Expr left = b_.bind("tilesLeft", mod(tiles, workers_), min(tiles + 1, workers_));
  dealtSteps_ = left * allSteps_;
  const Expr dealtTo = min(workers_, left * min(tiling.splits, allSteps_));
  dealtTo_ = b_.bind("lastDealtTo", max(dealtTo - 1, 0), workers_) + 1;
}

std::vector<WorkspaceNeeds> TileScheduler::workspacesFor(const Matmul& matmul,
                                                         const WarpgroupTiling& tiling,
                                                         Expr tiles) {
  if (tiling.splits == 1) return {};
  const int workers = kMostPersistentBlocks / tiling.clusterBlocks;
  const Expr slots = min(tiles * tiling.splits, workers) + min(tiles, workers - 1) - 1;
  return splitWorkspaces({matmul.accumulator(),
                          {max(slots, 0), tiling.clusterBlocks, tiling.block.m * tiling.block.n}});
}

void TileScheduler::locate(Item& item, Expr tile) const {
  const Tile cluster = tiling_.cluster();
  const Coordinates at = tileAt(b_, matmul_, cluster, tile, cachedBytes_);
  item.batch = b_.bind("matrix", at[0], grid_[0]);
  item.firstRow = b_.bind("down", at[1], grid_[1]) * cluster.m + rank() * tiling_.block.m;
  item.firstColumn = b_.bind("across", at[2], grid_[2]) * cluster.n;
}

Expr TileScheduler::ownerOf(Expr step) const {
  return floorDiv((step + 1) * dealtTo_ - 1, max(dealtSteps_, 1));
}

void TileScheduler::forEachItem(Expr first, int stride,
                                const std::function<void(const Item&)>& body) const {
  const Expr tiles = elementCount(grid_);
  const int lap = 2 * tiling_.stages;
  const auto positionAfter = [&](Expr steps) { return b_.bind("position", mod(steps, lap), lap); };
  if (tiling_.splits == 1) {
    const Expr items = b_.bind("items", ceilDiv(tiles - worker_, workers_), tiles + 1);
    return b_.loop(
        "item", ceilDiv(items - first, stride),
        [&](Expr i) {
          Item item{.index = b_.bind("taken", first + i * stride, tiles), .steps = allSteps_};
          item.position = positionAfter(item.index * allSteps_);
          locate(item, b_.bind("tile", item.index * workers_ + worker_, tiles));
          body(item);
        },
        kernel::LoopKind::Rolled);
  }

  const Expr whole = floorDiv(tiles, workers_);
  const auto shareOf = [&](const char* name, Expr worker) {
    return b_.bind(name, floorDiv(min(worker, dealtTo_) * dealtSteps_, dealtTo_), dealtSteps_ + 1);
  };
  const Expr begin = shareOf("begin", worker_);
  const Expr end = shareOf("end", worker_ + 1);
  // A share is no longer than a tile, so it has parts of two at most.
  const Expr parts = b_.bind(
      "parts", less(begin, end) * (ceilDiv(end, allSteps_) - floorDiv(begin, allSteps_)), 3);
  b_.loop(
      "item", whole + parts,
      [&](Expr i) {
        const Expr isPart = lessEqual(whole, i);
        Item item{.index = i};
        item.streamedTile = b_.bind("streamed", isPart * (floorDiv(begin, allSteps_) + i - whole),
                                    min(tiles, workers_));
        const Expr start = item.streamedTile * allSteps_;
        item.firstStep = b_.bind("firstStep", isPart * max(begin - start, 0), allSteps_);
        const Expr endStep = select(isPart, min(end - start, allSteps_), allSteps_);
        item.steps = b_.bind("lastStep", endStep - item.firstStep - 1, allSteps_) + 1;
        item.position = positionAfter(min(i, whole) * allSteps_ + max(start - begin, 0));
        const Expr tile = min(i, whole) * workers_ + select(isPart, item.streamedTile, worker_);
        locate(item, b_.bind("tile", tile, tiles));
        body(item);
      },
      kernel::LoopKind::Rolled);
}

Expr TileScheduler::firstKOf(const Item& item, Expr step) const {
  return b_.bind("fetched", item.firstStep + step, allSteps_) * tiling_.block.k;
}

void TileScheduler::finish(const Item& item, ArrayId accumulators, int threads,
                           const std::function<void()>& write) const {
  if (tiling_.splits == 1) return write();
  constexpr int kLanes = 4;
  const ArrayId partials = lowering_.reader.workspaces().at(0);
  const ArrayId counters = lowering_.reader.workspaces().at(1);
  const kernel::Array shape = b_.array(accumulators);
  const int64_t vectors = shape.size / kLanes;
  const auto own = [&](Expr i) { return b_.vectorAt(accumulators, i, kLanes); };
  // From one part to the next the worker or the tile goes up, so their sum is a part's own.
  const auto partial = [&](Expr worker, Expr i) {
    const Expr slot = (worker + item.streamedTile) * tiling_.clusterBlocks + rank();
    return b_.vectorAt(partials, (slot * vectors + i) * threads + b_.thread(), kLanes);
  };

  const kernel::Ref isWhole = b_.variable("isWhole", b_.condition(equal(item.steps, allSteps_), 1));
  b_.when(less(item.steps, allSteps_), [&] {
    const Expr start = item.streamedTile * allSteps_;
    const Expr first = b_.bind("firstOwner", ownerOf(start), workers_);
    const Expr owners = b_.bind("owners", ownerOf(start + allSteps_ - 1) - first + 1, workers_ + 1);
    b_.unroll("i", vectors, [&](Expr i) { partial(worker_, i) = own(i); });
    const Expr counter = item.streamedTile * tiling_.clusterBlocks + rank();
    const kernel::Vector isLast = b_.arrive({counters, counter}, owners);
    isWhole = isLast;
    // Its own part is read back with the rest, since the sums would need registers of their own.
    b_.when(b_.holds("last", isLast), [&] {
      b_.unroll("i", vectors, [&](Expr i) { own(i) = partial(first, i); });
      b_.loop(
          "owner", owners - 1,
          [&](Expr next) {
            b_.unroll("i", vectors, [&](Expr i) { own(i) += partial(first + 1 + next, i); });
          },
          kernel::LoopKind::Rolled);
    });
  });
  b_.when(b_.holds("writes", isWhole), write);
}

}  // namespace salicon::cuda
