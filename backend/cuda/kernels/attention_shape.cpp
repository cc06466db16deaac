#include "backend/cuda/kernels/attention_shape.h"

#include <algorithm>

namespace salicon::cuda {
namespace {

int64_t chunksFor(Expr elements) { return 2 * tilesIn(elements.value(), kFragmentK); }

void place(Coordinates& position, const Shape& shape, const Axes& axes, Expr index) {
  const Coordinates coordinates = unflatten(index, pick(shape, axes));
  for (size_t i = 0; i < axes.size(); ++i) position[axes[i]] = coordinates[i];
}

}  // namespace

AttentionShape::AttentionShape(Value attention)
    : node_(attention), rowAxes_{attention->rank() - 2} {
  for (int axis = 0; axis < node_->rank() - 2; ++axis) {
    const auto isSharedBy = [&](Value operand) {
      const int own = axis - (node_->rank() - operand->rank());
      return own < 0 || operand->shape()[own] == 1;
    };
    const bool isShared = isSharedBy(node_->operands[1]) && isSharedBy(node_->operands[2]);
    (isShared ? rowAxes_ : headAxes_).push_back(axis);
  }
}

Coordinates AttentionShape::ofRow(Expr head, Expr row, Expr last) const {
  Coordinates position = ofKey(head, 0, last);
  place(position, node_->shape(), rowAxes_, row);
  return position;
}

Coordinates AttentionShape::ofKey(Expr head, Expr key, Expr last) const {
  Coordinates position(node_->rank() - 2);
  place(position, node_->shape(), headAxes_, head);
  position.insert(position.end(), {key, last});
  return position;
}

AttentionMemory::AttentionMemory(const AttentionShape& shape, const Tiling& tiling,
                                 kernel::ArrayId array)
    : queries{array, 0, 1, tiling.block.m, chunksFor(shape.depth())},
      keys{array, queries.endWord(), tiling.stages, tiling.block.n, queries.chunks},
      values{array, keys.endWord(), tiling.stages, tiling.block.n, chunksFor(shape.width())},
      resultPitch(values.chunks * kFragmentColumns + 8) {
  const int64_t rows = tiling.block.n / tiling.registers.n * tiling.block.m;
  firstRowMax = rows * resultPitch;
  firstRowSum = firstRowMax + rows;
  words = std::max(values.endWord(), firstRowSum + rows);
}

TensorType partialResultsOf(Value attention, int splits) {
  const Shape& shape = attention->shape();
  const Expr queries = elementCount(std::span(shape).first(shape.size() - 1));
  return {DType::F32, {splits, queries, ceilDiv(shape.back(), 4) * 4 + 4}};
}

}  // namespace salicon::cuda
