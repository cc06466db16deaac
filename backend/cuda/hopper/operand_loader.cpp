#include "backend/cuda/hopper/operand_loader.h"

#include <utility>

#include "backend/cuda/hopper/im2col.h"
#include "backend/cuda/tile/block_tile.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using Step = OperandLoader::Step;

/// Beside consumers with more accumulators, the producer has no registers for chunks to wait in.
StagedTile::Route routeFor(const WarpgroupTiling& tiling, DType element) {
  return {.holds = !tiling.starvesProducer(), .roundsToTF32 = element == DType::F32};
}

/// The left operand as boxes whose lines run along K or, if it is transposed, along M.
std::optional<BoxReader> lhsBoxes(Lowering& lowering, const Matmul& matmul, const Tile& box,
                                  bool isTransposed, const BoxFormat& format) {
  const Contraction& parts = matmul.parts();
  std::vector<std::pair<Axes, int64_t>> order{{parts.k, box.k}, {parts.m, box.m}, {parts.batch, 1}};
  if (isTransposed) std::swap(order[0], order[1]);
  std::vector<BoxReader::Axis> axes;
  axes.reserve(order.size());
  for (const auto& [labels, extent] : order) axes.push_back({pick(parts.extents, labels), extent});
  const auto position = [&](const std::vector<Coordinates>& at) {
    Coordinates point(parts.extents.size());
    for (size_t axis = 0; axis < order.size(); ++axis) {
      for (size_t i = 0; i < at[axis].size(); ++i) point[order[axis].first[i]] = at[axis][i];
    }
    return pick(point, matmul.lhsLabels());
  };
  return BoxReader::find(lowering, matmul.lhs(), axes, position, format);
}

}  // namespace

OperandLoader lhsLoader(Lowering& lowering, const Matmul& matmul, const WarpgroupTiling& tiling) {
  const Tile block = tiling.block;
  const DType element = matmul.lhsType();
  const int bytes = bytesOf(element);
  const bool isAlongRows = liesAlongRows(lowering, matmul, kVectorBytes / bytes);
  const bool isTransposed = isAlongRows && isNarrowFloat(element);
  const SwizzledRing ring(lowering.b, "left", tiling.stages, isTransposed ? block.k : block.m,
                          (isTransposed ? block.m : block.k) * bytes);
  OperandLoader loader{ring, isTransposed};
  const BoxFormat format{element, ring.swizzleBytes()};

  const Tile box{.m = isTransposed ? kWarpgroupRows : block.m, .k = block.k};
  if (const auto boxes = lhsBoxes(lowering, matmul, box, isTransposed, format)) {
    loader.tensorMap = boxes->tensorMap();
    loader.copy = [=](const Step& step, const Address& barrier) {
      for (int64_t slab = 0; slab < block.m / box.m; ++slab) {
        Coordinates at{step.firstK, step.item.firstRow + slab * box.m, step.item.batch};
        if (isTransposed) std::swap(at[0], at[1]);
        boxes->copy(ring.lineAt(step.position, 0, slab), barrier, at);
      }
    };
    return loader;
  }
  if (const auto pixels =
          isTransposed ? std::nullopt : Im2colReader::find(lowering, matmul, block, format)) {
    loader.tensorMap = pixels->tensorMap();
    loader.copy = [=](const Step& step, const Address& barrier) {
      pixels->copy(ring.lineAt(step.position, 0), barrier, step.item.batch, step.item.firstRow,
                   step.firstK);
    };
    return loader;
  }

  StagedTile::Route route = routeFor(tiling, element);
  route.crossesLines = isAlongRows && !isTransposed;
  const StagedTile tile(lowering, ring.layout(), matmul.lhs(), element, kWarpgroupThreads);
  loader.fetch = [=](const Step& step) {
    const auto source = [&](Expr row, Expr k, int lanes) {
      if (isTransposed) std::swap(row, k);
      return matmul.ofLhs(step.item.batch, step.item.firstRow + row, step.firstK + k, lanes);
    };
    return tile.fetch(step.position, source, route);
  };
  return loader;
}

OperandLoader rhsLoader(Lowering& lowering, const Matmul& matmul, const WarpgroupTiling& tiling,
                        int run, Expr rank) {
  const Tile block = tiling.block;
  const DType element = matmul.rhsType();
  const SwizzledRing ring(lowering.b, "right", tiling.stages, block.n, block.k * bytesOf(element));
  OperandLoader loader{ring};

  // The copy itself puts the columns in their staged order, by taking each digit of a line's index
  // as an axis. That leaves no axis for a box of several panels.
  const Panel panel = matmul.rhsNeeds().panel.value();
  const Expr across = ceilDiv(matmul.n(), panel.n);
  const Expr deep = ceilDiv(matmul.k(), panel.k);
  const int64_t share = block.n / panel.n / tiling.clusterBlocks;
  const bool isInOrder = run == 2;
  using Axes = std::vector<BoxReader::Axis>;
  const Axes axes = isInOrder ? Axes{{{panel.k}, block.k},
                                     {{panel.n}, panel.n},
                                     {{deep}},
                                     {{matmul.batches(), across}, share}}
                              : Axes{{{panel.k}, block.k},
                                     {{2}, 2},
                                     {{4}, 4},
                                     {{run / 2}, run / 2},
                                     {{matmul.batches(), across, deep}}};
  const auto position = [&](const std::vector<Coordinates>& at) {
    const Expr column = isInOrder ? at[1][0] : at[1][0] + at[2][0] * run + at[3][0] * 2;
    const Expr depth = isInOrder ? at[2][0] : at.back()[2];
    return matmul
        .ofRhs(at.back()[0], depth * panel.k + at[0][0], at.back()[1] * panel.n + column, 1)
        .at;
  };
  if (const auto boxes =
          BoxReader::find(lowering, matmul.rhs(), axes, position, {element, ring.swizzleBytes()})) {
    loader.tensorMap = boxes->tensorMap();
    loader.copy = [=, blocks = tiling.clusterBlocks](const Step& step, const Address& barrier) {
      const Expr k = mod(step.firstK, panel.k);
      const Expr depth = floorDiv(step.firstK, panel.k);
      const Expr first = step.item.batch * across + floorDiv(step.item.firstColumn, panel.n);
      for (int64_t i = 0; i < (isInOrder ? 1 : share); ++i) {
        const Expr own = rank * share + i;
        boxes->copy(ring.lineAt(step.position, own * panel.n), barrier,
                    isInOrder ? Coordinates{k, 0, depth, first + own}
                              : Coordinates{k, 0, 0, 0, (first + own) * deep + depth},
                    blocks);
      }
    };
    return loader;
  }

  const StagedTile tile(lowering, ring.layout(), matmul.rhs(), element, kWarpgroupThreads);
  loader.fetch = [=, route = routeFor(tiling, element)](const Step& step) {
    const auto source = [&](Expr line, Expr k, int lanes) {
      return matmul.ofPanels(step.item.batch, step.firstK + k,
                             step.item.firstColumn + columnStagedAt(line, run), lanes);
    };
    return tile.fetch(step.position, source, route);
  };
  return loader;
}

}  // namespace salicon::cuda
