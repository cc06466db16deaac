#include "backend/common/transposition.h"

#include "backend/common/mapping.h"

namespace salicon {

Transposition::Transposition(Lowering& lowering, size_t firstRowAxis, size_t firstColumnAxis)
    : lowering_(lowering), order_(lowering.writer.traversal()) {
  const Shape shape = pick(lowering.group.results[0]->shape(), order_);
  batch_.assign(shape.begin(), shape.begin() + firstRowAxis);
  rows_.assign(shape.begin() + firstRowAxis, shape.begin() + firstColumnAxis);
  columns_.assign(shape.begin() + firstColumnAxis, shape.end());
}

Coordinates Transposition::positionOf(Coordinates matrix, Expr row, Expr column) const {
  for (Expr coordinate : unflatten(row, rows_)) matrix.push_back(coordinate);
  for (Expr coordinate : unflatten(column, columns_)) matrix.push_back(coordinate);
  return pick(matrix, inversePermutation(order_));
}

int Transposition::scatteredLoads(int lanes) const {
  const bool isAlongRows = !rows_.empty();
  const Shape& axes = isAlongRows ? rows_ : columns_;
  const auto read = [&](Expr task) {
    // Along one axis the first vector stands for all. Over several, a later one may span two.
    const Expr along = (axes.size() > 1 ? task * lanes : 0) + kernel::lane(lanes);
    const Coordinates at =
        positionOf(Coordinates(batch_.size()), isAlongRows ? along : 0, isAlongRows ? 0 : along);
    lowering_.reader.computeResults(lowering_.group.results, {.at = at, .lanes = lanes});
  };
  const Expr vectors = max(floorDiv(elementCount(axes), lanes), 1);
  return countScatteredAccesses(lowering_.b, {vectors, read});
}

}  // namespace salicon
