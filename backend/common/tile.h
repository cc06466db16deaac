#pragma once

#include "ir/graph/config.h"

namespace salicon {

/// A piece of a matmul: `m` by `n` results, each summed over `k`.
struct Tile {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
};

/// How many of `part` make up the results of `whole`, which it divides both ways.
inline int64_t partsIn(const Tile& whole, const Tile& part) {
  return whole.m / part.m * (whole.n / part.n);
}

/// A Config's setting, and back.
inline Config::Setting settingOf(std::string name, const Tile& tile) {
  return {std::move(name), {tile.m, tile.n, tile.k}};
}
inline Tile tileIn(const Config& config, std::string_view name) {
  const std::vector<int64_t>& extents = config.list(name);
  return {extents.at(0), extents.at(1), extents.at(2)};
}

}  // namespace salicon
