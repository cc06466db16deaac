// The tensor cores' operands. A tile is a row of registers seen as 8 lines of 16 bytes: lanes 4n to
// 4n + 3 hold line n. A's tiles have one line for each row, and B's one for each column.
#pragma once

#include <array>
#include <span>

#include "tools/gpusim/state/vectorise.h"

namespace salicon::gpusim {

constexpr size_t kLines = 8;
using Lines = std::array<Halves8, kLines>;

inline const uint32_t* lineOf(const Row& tile, size_t line) { return &tile[4 * line]; }
inline uint32_t* lineOf(Row& tile, size_t line) { return &tile[4 * line]; }

/// Three perfect shuffles transpose an 8x8 matrix.
inline Lines transpose(Lines lines) {
  SALICON_UNROLL
  for (int round = 0; round < 3; ++round) {
    const Lines old = lines;
    SALICON_UNROLL
    for (size_t line = 0; line < 4; ++line) {
      lines[2 * line] = __builtin_shufflevector(old[line], old[line + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      lines[2 * line + 1] =
          __builtin_shufflevector(old[line], old[line + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  return lines;
}

/// A matrix product that is two tiles, or 32 bytes, deep.
struct TileProduct {
  static constexpr size_t kMostRows = 64;
  static constexpr size_t kMostColumns = 256;

  Type typeOfA;
  Type typeOfB;
  /// For each 8 rows, the two tiles along K. Likewise for each 8 columns.
  std::span<const Row> a;
  std::span<const Row> b;
  /// For each 8 rows, and each 8 columns within them: the even columns, then the odd ones. They
  /// hold f32, or s32 if the operands are integers.
  std::span<Row* const> accumulators;
  bool negates = false;
  bool saturates = false;
};

/// Adds A B to the accumulators, in the order of K.
void multiplyTiles(const TileProduct& product);

}  // namespace salicon::gpusim
