#pragma once

#include <optional>

#include "ir/graph/contraction.h"

namespace salicon {

/// What the blocks of a node leave for the last of them, if it has KernelConfig::splits.
///
/// For a Contract that is [tiles, shares, a tile's sums]. For an Attention it is [shares, queries
/// of all heads, numbers]: a query's sums in whole fours, and four more that start with its highest
/// score and its total weight.
inline std::optional<TensorType> partialSumsOf(Value node) {
  if (const auto* contract = node->as<Contract>(); contract && contract->config.splits > 1) {
    const Tile& tile = contract->config.block;
    const Expr tiles = elementCount(Contraction(node).grid(tile));
    return TensorType{contract->accumulator, {tiles, contract->config.splits, tile.m * tile.n}};
  }
  const auto* attention = node->asComposite<Attention>();
  if (!attention || attention->config.splits == 1) return std::nullopt;
  const Expr queries = elementCount(std::span(node->shape()).first(node->rank() - 1));
  return TensorType{DType::F32,
                    {attention->config.splits, queries, ceilDiv(node->shape().back(), 4) * 4 + 4}};
}

}  // namespace salicon
