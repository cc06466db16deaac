#include "backend/cuda/attention/head_loader.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace salicon::cuda {

int64_t swizzledColumns(int64_t columns) {
  constexpr int64_t kNarrowestSlab = 16;
  constexpr int64_t kWidestSlab = 64;
  if (columns > kWidestSlab) return tilesIn(columns, kWidestSlab) * kWidestSlab;
  return std::max(static_cast<int64_t>(std::bit_ceil<uint64_t>(columns)), kNarrowestSlab);
}

HeadLoader::HeadLoader(Lowering& lowering, const AttentionShape& shape, Value operand,
                       const std::string& name, int stages, int64_t lines, int consumerWarps)
    : lowering_(lowering),
      shape_(shape),
      operand_(operand),
      ring_(lowering.b, name, stages, lines,
            swizzledColumns(operand->shape().back().value()) * bytesOf(shape.op().operandType)),
      boxes_(findBoxes()),
      pipeline_(lowering.b, name, stages,
                {.producers = boxes_ ? 1 : kWarpgroupThreads, .consumerWarps = consumerWarps}) {}

int64_t HeadLoader::slabColumns() const {
  return ring_.swizzleBytes() / bytesOf(shape_.op().operandType);
}

// An exporter may repeat each head of keys for its group of queries. The operand is then strided
// only once the heads' axis is split into those groups, so each size of group is tried.
std::optional<BoxReader> HeadLoader::findBoxes() const {
  const Shape heads(shape_.node()->shape().begin(), shape_.node()->shape().end() - 2);
  const int64_t innermost = heads.empty() ? 1 : heads.back().constant().value_or(1);
  for (int64_t group = 1; group == 1 || 2 * group <= innermost; ++group) {
    if (innermost % group != 0) continue;
    Shape split = heads;
    if (group > 1) {
      split.back() = innermost / group;
      split.emplace_back(group);
    }
    const std::vector<BoxReader::Axis> axes{{{operand_->shape().back()}, slabColumns()},
                                            {{operand_->shape().end()[-2]}, ring_.layout().lines},
                                            {split}};
    const auto position = [&](const std::vector<Coordinates>& at) {
      Coordinates point(at[2].begin(), at[2].begin() + std::ssize(heads));
      if (group > 1) point.back() = point.back() * group + at[2].back();
      point.insert(point.end(), {at[1][0], at[0][0]});
      return positionIn(operand_, point);
    };
    const BoxFormat format{shape_.op().operandType, ring_.swizzleBytes()};
    if (auto boxes = BoxReader::find(lowering_, operand_, axes, position, format)) return boxes;
  }
  return std::nullopt;
}

void HeadLoader::prefetchTensorMap() const {
  if (boxes_)
    lowering_.b.emit(
        kernel::Intrinsic{.name = "prefetchTensorMap", .tensorMap = boxes_->tensorMap()});
}

void HeadLoader::load(Expr position, Expr head, Expr firstRow, bool allThreadsProduce) const {
  kernel::Builder& b = lowering_.b;
  if (boxes_) {
    b.when(allThreadsProduce ? less(b.thread(), 1) : always(), [&] {
      pipeline_.acquire(position);
      const kernel::Address barrier = pipeline_.expect(position, ring_.stageBytes());
      const StagedTile::Layout& layout = ring_.layout();
      for (int64_t slab = 0; slab < layout.chunks / layout.slabChunks(); ++slab) {
        boxes_->copy(ring_.lineAt(position, 0, slab), barrier,
                     {slab * slabColumns(), firstRow, head});
      }
    });
    return;
  }
  pipeline_.acquire(position);
  fetch(position, head, firstRow);
  pipeline_.commit(position);
}

// The producer has too few registers for a whole tile's addresses. So it loops over pieces of a
// slab, which follow one another in the ring as if each were a stage.
void HeadLoader::fetch(Expr position, Expr head, Expr firstRow) const {
  constexpr int64_t kMostLines = 64;
  const StagedTile::Layout& whole = ring_.layout();
  StagedTile::Layout piece = whole;
  piece.lines = std::gcd(whole.lines, kMostLines);
  piece.chunks = whole.slabChunks();
  const Shape pieces{whole.chunks / piece.chunks, whole.lines / piece.lines};
  const int64_t count = elementCount(pieces).value();
  piece.stages = whole.stages * count;
  const StagedTile tile(lowering_, piece, operand_, shape_.op().operandType, kWarpgroupThreads);
  const Shape& extents = operand_->shape();
  const auto fetchPiece = [&](Expr index) {
    const Coordinates at = unflatten(index, pieces);
    const auto source = [&](Expr line, Expr within, int lanes) {
      const Expr row = firstRow + at[1] * piece.lines + line;
      const Expr columns = at[0] * slabColumns() + within;
      return MaskedIndex{positionIn(operand_, shape_.ofKey(head, row, columns)),
                         both(less(row, extents.end()[-2]), less(columns, extents.back())), lanes};
    };
    tile.fetch(mod(position, whole.stages) * count + index, source, {})();
  };
  lowering_.b.loop("piece", count, fetchPiece, kernel::LoopKind::Rolled);
}

void HeadLoader::wait(Expr position) const {
  pipeline_.wait(position);
  if (!boxes_) lowering_.b.emit(kernel::Intrinsic{"fenceAsyncProxy"});
}

}  // namespace salicon::cuda
