#include "backend/cuda/attention_shape.h"

#include <algorithm>

#include "backend/cuda/gpus.h"

namespace salicon::cuda {
namespace {

constexpr int64_t kWarps = 4;
/// The 16-bit elements in a fragment's depth.
constexpr int64_t kFragmentTerms = kFragmentBytes / 2;
/// A warp has registers for no wider a head.
constexpr int64_t kWidestHead = 128;

int64_t chunksFor(Expr elements) { return 2 * tilesIn(elements.value(), kFragmentTerms); }

void place(Coordinates& position, const Shape& shape, const Axes& axes, Expr index) {
  const Coordinates coordinates = unflatten(index, pick(shape, axes));
  for (size_t i = 0; i < axes.size(); ++i) position[axes[i]] = coordinates[i];
}

int64_t blocksOf(const AttentionShape& shape, int64_t rows) {
  return std::max<int64_t>((shape.heads() * ceilDiv(shape.rows(), rows)).bounds().max, 1);
}

/// Joining the shares costs about two steps, so each should have a few more than that.
int splitsFor(int64_t blocks, int64_t steps, const CudaTarget& target) {
  constexpr int64_t kMostSplits = 16;
  constexpr int64_t kFewestSteps = 4;
  if (blocks > kMostSplitTiles) return 1;
  const int64_t splits = std::min(target.multiprocessors / blocks, steps / kFewestSteps);
  return static_cast<int>(std::clamp<int64_t>(splits, 1, kMostSplits));
}

bool suitsTensorCores(Value attention, const CudaTarget& target) {
  const DType factor = attention->asComposite<Attention>()->factor;
  const auto isNarrowMatrix = [](Value operand) {
    if (operand->rank() < 2) return false;
    const int64_t columns = operand->shape().back().constant().value_or(0);
    return columns > 0 && columns <= kWidestHead;
  };
  return isNarrowFloat(factor) && hasTensorCoresFor(factor, target) &&
         computeType(attention->dtype()) == DType::F32 &&
         std::ranges::all_of(std::span(attention->operands).first(3), isNarrowMatrix) &&
         attention->operands[1]->shape().end()[-2].bounds().max > 0;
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

Coordinates AttentionShape::within(size_t operand, Coordinates position) const {
  const Shape& shape = node_->operands[operand]->shape();
  position.erase(position.begin(), position.end() - std::ssize(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) position[axis] = 0;
  }
  return position;
}

AttentionMemory::AttentionMemory(const AttentionShape& shape, const Choice& choice,
                                 kernel::ArrayId array)
    : queries{array, 0, 1, choice.block.rows, chunksFor(shape.depth())},
      keys{array, queries.endWord(), choice.stages, choice.block.columns, queries.chunks},
      values{array, keys.endWord(), choice.stages, choice.block.columns, chunksFor(shape.width())},
      resultPitch(values.chunks * kFragmentColumns + 8) {
  const int64_t rows = choice.block.columns / choice.registers.columns * choice.block.rows;
  firstHighest = rows * resultPitch;
  firstTotal = firstHighest + rows;
  words = std::max(values.endWord(), firstTotal + rows);
}

// A block takes as many queries as still leaves a block for most multiprocessors. With few queries,
// its warps share out the keys instead, and with very few so do several blocks.
Choice chooseAttention(Value attention, const CudaTarget& target) {
  if (!suitsTensorCores(attention, target)) return {};
  const AttentionShape shape(attention);
  const bool isNarrow = std::max(shape.depth().value(), shape.width().value()) <= kWidestHead / 2;
  const auto isTooTall = [&](int64_t rows) {
    const int64_t wanted = (rows > 64 ? 2 : 1) * int64_t{target.multiprocessors} * 3 / 4;
    return blocksOf(shape, rows) < wanted || shape.rows().bounds().max <= rows / 2;
  };
  int64_t rows = isNarrow ? 128 : 64;
  while (rows > kFragmentRows && isTooTall(rows)) rows /= 2;

  const int64_t warpRows = std::max<int64_t>(rows / kWarps, kFragmentRows);
  int64_t keyWarps = kWarps * warpRows / rows;
  int64_t warpKeys = keyWarps == kWarps ? 32 : 64;
  const int64_t keys = shape.keys().bounds().max;
  while (true) {
    const int64_t blockKeys = keyWarps * warpKeys;
    const Choice choice{
        .schedule = Schedule::TensorCores,
        .block = {rows, blockKeys},
        .registers = {warpRows, warpKeys},
        .stages = keys > blockKeys ? 2 : 1,
        .splits = splitsFor(blocksOf(shape, rows), tilesIn(keys, blockKeys), target)};
    const bool fits = AttentionMemory(shape, choice).words * kWordBytes <= sharedBytesLimit(target);
    if (blockKeys == kFragmentTerms || (fits && keys > blockKeys / 2)) return choice;
    (warpKeys > kFragmentTerms ? warpKeys : keyWarps) /= 2;
  }
}

}  // namespace salicon::cuda
