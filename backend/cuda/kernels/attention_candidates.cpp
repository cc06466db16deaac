// The tiles of attention. A block takes as many queries as still leaves a block for most
// multiprocessors. With few queries its warps share out the keys instead, and with very few so do
// several blocks.
#include "backend/cuda/kernels/attention_candidates.h"

#include <algorithm>

#include "backend/common/attention_operands.h"
#include "backend/cuda/kernels/attention_shape.h"

namespace salicon::cuda {
namespace {

constexpr int64_t kWarps = 4;
/// A warp has registers for no wider a head.
constexpr int64_t kWidestHead = 128;

int64_t blocksOf(const AttentionShape& shape, int64_t rows) {
  return upperBound(shape.heads() * ceilDiv(shape.rows(), rows));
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
  const DType operandType = attention->asComposite<Attention>()->operandType;
  const auto isNarrowMatrix = [](Value operand) {
    if (operand->rank() < 2) return false;
    const int64_t columns = operand->shape().back().constant().value_or(0);
    return columns > 0 && columns <= kWidestHead;
  };
  return isNarrowFloat(operandType) && hasTensorCoresFor(operandType, target) &&
         computeType(attention->dtype()) == DType::F32 &&
         std::ranges::all_of(matricesOf(attention), isNarrowMatrix) &&
         attention->operands[1]->shape().end()[-2].bounds().max > 0;
}

Tiling chooseTiling(const AttentionShape& shape, const CudaTarget& target) {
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
    const Tiling tiling{
        .block = {rows, blockKeys},
        .registers = {warpRows, warpKeys},
        .stages = keys > blockKeys ? 2 : 1,
        .splits = splitsFor(blocksOf(shape, rows), tilesIn(keys, blockKeys), target)};
    const bool fits = AttentionMemory(shape, tiling).words * kWordBytes <= sharedBytesLimit(target);
    if (blockKeys == kFragmentK || (fits && keys > blockKeys / 2)) return tiling;
    (warpKeys > kFragmentK ? warpKeys : keyWarps) /= 2;
  }
}

}  // namespace

KernelCandidates attentionCandidates(const KernelRequest& request, const CudaTarget& target) {
  const Value anchor = request.group.anchor;
  const auto* attention = anchor ? anchor->asComposite<Attention>() : nullptr;
  if (!attention || attention->hasSinks || !suitsTensorCores(anchor, target)) return {};
  Needs needs = alongLastAxes(anchor);
  for (size_t i = 0; i < matricesOf(anchor).size(); ++i)
    needs.operands[i].storage = attention->operandType;

  const AttentionShape shape(anchor);
  const Tiling split = chooseTiling(shape, target);
  Tiling whole = split;
  whole.splits = 1;
  const int64_t blocks = blocksOf(shape, split.block.m);
  KernelCandidates candidates;
  // First, so that it wins a tie: the multiprocessors outnumber the blocks that count as enough.
  if (split.splits > 1) {
    candidates.push_back(
        {.config = split.config(),
         .needs = {needs.operands, splitWorkspaces(partialResultsOf(anchor, split.splits))},
         .utilization = utilizationOf(blocks * split.splits)});
  }
  candidates.push_back(
      {.config = whole.config(), .needs = needs, .utilization = utilizationOf(blocks)});
  return candidates;
}

}  // namespace salicon::cuda
