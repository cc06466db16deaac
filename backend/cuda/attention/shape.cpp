#include "backend/cuda/attention/shape.h"

#include <algorithm>

#include "backend/cuda/tile/rates.h"
#include "ir/graph/viewed.h"

namespace salicon::cuda {
namespace {

void place(Coordinates& position, const Shape& shape, const Axes& axes, Expr index) {
  const Coordinates coordinates = unflatten(index, pick(shape, axes));
  for (size_t i = 0; i < axes.size(); ++i) position[axes[i]] = coordinates[i];
}

}  // namespace

AttentionShape::AttentionShape(Value attention, bool packsGroups)
    : node_(attention), extents_(attention->shape()), rowAxes_{attention->rank() - 2} {
  for (int axis = 0; axis < node_->rank() - 2; ++axis) {
    const auto isSharedBy = [&](Value operand) {
      const int own = axis - (node_->rank() - operand->rank());
      return own < 0 || operand->shape()[own] == 1;
    };
    const bool isShared = isSharedBy(node_->operands[1]) && isSharedBy(node_->operands[2]);
    (isShared && packsGroups ? rowAxes_ : headAxes_).push_back(axis);
  }
}

AttentionShape AttentionShape::withOneQuery() const {
  AttentionShape shape = *this;
  shape.extents_.end()[-2] = 1;
  return shape;
}

bool AttentionShape::isLikelyCopied() const {
  const DType element = op().operandType;
  return std::ranges::all_of(matricesOf(node_), [&](Value operand) {
    const Value source = Viewed(operand).source;
    const bool isStoredOtherwise = source->as<Input>() && source->dtype() != element;
    return !isStoredOtherwise &&
           isMultipleOf(operand->shape().back(), kVectorBytes / bytesOf(element));
  });
}

Coordinates AttentionShape::ofRow(Expr head, Expr row, Expr last) const {
  Coordinates position = ofKey(head, 0, last);
  place(position, extents_, rowAxes_, row);
  return position;
}

Coordinates AttentionShape::ofKey(Expr head, Expr key, Expr last) const {
  Coordinates position(node_->rank() - 2);
  place(position, extents_, headAxes_, head);
  position.insert(position.end(), {key, last});
  return position;
}

IndexRange AttentionShape::queriesOf(const QueryTile& tile) const {
  const auto queryOf = [&](Expr row) { return ofRow(tile.head, row, 0).end()[-2]; };
  return {queryOf(tile.firstRow), min(queryOf(tile.firstRow + tile.rows - 1) + 1, queries())};
}

IndexRange AttentionShape::keyTilesOf(const QueryTile& tile, int64_t keysInATile) const {
  const IndexRange seen = keysSeenBy(node_, queriesOf(tile));
  const Expr end = ceilDiv(seen.end, keysInATile);
  return {min(floorDiv(seen.first, keysInATile), end), end};
}

// Sorting all tiles by length would have the blocks that run together each read another head's
// keys. So heads are taken in sections whose keys and values fit the cache, and each is sorted.
QueryTile AttentionShape::tileAt(kernel::Builder& b, Expr index, int64_t rowsInATile,
                                 const CudaTarget& target) const {
  const Expr tiles = ceilDiv(rows(), rowsInATile);
  // The symbols' bounds are tighter than the quotients', which keeps indices within 32 bits.
  const auto bound = [&](Expr head, Expr tile) -> QueryTile {
    return {b.bind("head", head, heads()), b.bind("query_tile", tile, tiles) * rowsInATile,
            rowsInATile};
  };
  const Expr query = Expr::symbol("%query", {0, upperBound(queries()) - 1});
  if (upperBound(tiles) == 1 || !keysSeenBy(node_, {query, query + 1}).end.dependsOn(query)) {
    const Coordinates at = unflatten(index, Shape{heads(), tiles});
    return bound(at[0], at[1]);
  }
  const auto cacheBytes = static_cast<int64_t>(ratesOf(target).peak.cacheMebibytes * (1 << 20));
  const int64_t cachedHeads = cacheBytes / 2 / (upperBound(keys()) * bytesOfARow());
  const int64_t sectionHeads =
      std::clamp<int64_t>(cachedHeads, 1, keyHeads()) * (upperBound(heads()) / keyHeads());
  const Expr sections = ceilDiv(heads(), sectionHeads);
  const Coordinates at = unflatten(index, Shape{sections, sectionHeads * tiles});
  const Expr firstHead = at[0] * sectionHeads;
  const Expr sectionSize = isMultipleOf(heads(), sectionHeads)
                               ? Expr(sectionHeads)
                               : max(min(heads() - firstHead, sectionHeads), 1);
  return bound(firstHead + mod(at[1], sectionSize), tiles - 1 - floorDiv(at[1], sectionSize));
}

bool isFusableAttention(Value anchor) {
  constexpr int64_t kWidestHead = 256;
  const auto isNarrowMatrix = [](Value operand) {
    if (operand->rank() < 2) return false;
    const int64_t columns = operand->shape().back().constant().value_or(0);
    return columns > 0 && columns <= kWidestHead;
  };
  return anchor && anchor->asComposite<Attention>() && isFloat(anchor->dtype()) &&
         computeType(anchor->dtype()) == DType::F32 &&
         std::ranges::all_of(matricesOf(anchor), isNarrowMatrix) &&
         keyCountOf(anchor).bounds().max > 0;
}

Needs attentionNeeds(const AttentionShape& shape) {
  Needs needs = alongLastAxes(shape.node());
  for (size_t i = 0; i < matricesOf(shape.node()).size(); ++i)
    needs.operands[i].storage = shape.op().operandType;
  return needs;
}

}  // namespace salicon::cuda
