#include "backend/cuda/attention/block_layout.h"

#include <algorithm>

namespace salicon::cuda {
namespace {

/// The values are read this many columns at a time, by all the threads of a row together.
int64_t columnsTogether(int64_t columns, DType operandType, const AttentionTiling& tiling) {
  if (tiling.usesTensorCores) return isNarrowFloat(operandType) ? 16 : 32;
  return int64_t{tiling.team()} * (columns > tiling.team() ? 2 : 1);
}

}  // namespace

AttentionTiling AttentionTiling::from(const Config& config) {
  return {Tiling::from(config), static_cast<int>(config["key_groups"]), config["tensor_cores"] != 0,
          config["holds_queries"] != 0, config["one_query"] != 0};
}

Config AttentionTiling::toConfig() const {
  Config config = Tiling::config();
  config.settings.insert(config.settings.end(), {{"key_groups", {keyGroups}},
                                                 {"tensor_cores", {usesTensorCores ? 1 : 0}},
                                                 {"holds_queries", {holdsQueries ? 1 : 0}},
                                                 {"one_query", {hasOneQuery ? 1 : 0}}});
  return config;
}

AttentionMemory::AttentionMemory(const AttentionShape& shape, const AttentionTiling& tiling,
                                 kernel::ArrayId array)
    : AttentionMemory(shape.depth(), shape.width(), shape.op().operandType, tiling, array, 0) {}

AttentionMemory::AttentionMemory(int64_t depth, int64_t columns, DType operandType,
                                 const AttentionTiling& tiling, kernel::ArrayId array,
                                 int64_t firstWord) {
  const int64_t bytes = tiling.usesTensorCores ? bytesOf(operandType) : kWordBytes;
  const Tile& block = tiling.block;
  const int64_t together = columnsTogether(columns, operandType, tiling);
  width = tilesIn(columns, together) * together;
  queries = {array, firstWord, 1, block.m, 2 * tilesIn(depth * bytes, kFragmentBytes)};
  keys = {array, queries.endWord(), tiling.stages, block.n, queries.chunks};
  values = {array, keys.endWord(), tiling.stages, block.n, width * bytes / kVectorBytes};
  firstWeight = values.endWord();
  weightPitch = tiling.usesTensorCores ? 0 : block.n + kChunkWords;

  resultPitch = width + (bytes == kWordBytes ? kChunkWords : 2 * kChunkWords);
  const int64_t rows = tiling.keyGroups * block.m;
  firstRowMax = rows * resultPitch;
  firstRowSum = firstRowMax + rows;
  words = std::max(firstWeight + block.m * weightPitch, firstRowSum + rows);
}

TensorType partialResultsOf(const AttentionShape& shape, int splits) {
  return {DType::F32, {splits, shape.heads() * shape.rows(), tilesIn(shape.width(), 4) * 4 + 4}};
}

}  // namespace salicon::cuda
