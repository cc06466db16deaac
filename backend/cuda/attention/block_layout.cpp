#include "backend/cuda/attention/block_layout.h"

#include <algorithm>

namespace salicon::cuda {
namespace {

int64_t elementBytesOf(const AttentionShape& shape, const AttentionTiling& tiling) {
  return tiling.usesTensorCores ? bytesOf(shape.op().operandType) : kWordBytes;
}

/// The values are read this many columns at a time, by all the threads of a row together.
int64_t columnsTogether(const AttentionShape& shape, const AttentionTiling& tiling) {
  if (tiling.usesTensorCores) return isNarrowFloat(shape.op().operandType) ? 16 : 32;
  return int64_t{tiling.team()} * (shape.width() > tiling.team() ? 2 : 1);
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
                                 kernel::ArrayId array) {
  const int64_t bytes = elementBytesOf(shape, tiling);
  const Tile& block = tiling.block;
  width = tilesIn(shape.width(), columnsTogether(shape, tiling)) * columnsTogether(shape, tiling);
  queries = {array, 0, 1, block.m, 2 * tilesIn(shape.depth() * bytes, kFragmentBytes)};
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
