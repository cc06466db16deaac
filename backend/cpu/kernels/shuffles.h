#pragma once

#include "ir/kernel/vector.h"

namespace salicon::cpu {

/// The columns of a square whose rows these are. Each round interleaves the two halves.
inline std::vector<kernel::Vector> transposed(std::vector<kernel::Vector> rows) {
  const auto size = static_cast<int>(rows.size());
  for (int round = 1; round < size; round *= 2) {
    std::vector<kernel::Vector> next(size);
    for (int row = 0; row < size; ++row) {
      std::vector<kernel::Vector> lanes(size);
      for (int lane = 0; lane < size; ++lane) {
        lanes[lane] = extract(rows[row / 2 + lane % 2 * size / 2], row % 2 * size / 2 + lane / 2);
      }
      next[row] = join(lanes);
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace salicon::cpu
