#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/types/type.h"

namespace salicon::cuda {

/// A fixed shape that is read in one order and written in another, in tiles that are runs of memory
/// on both sides. Each axis is cut into digits along which the source has one stride, as a panel's
/// K is cut into a filter's taps and its channels. Any cut covers each position once, so a poor one
/// costs only speed.
class Permutation {
 public:
  enum class Side : uint8_t { Source, Result };

  /// The elements of a 32-byte sector.
  struct Sectors {
    int64_t source = 1;
    int64_t result = 1;
  };

  /// `offset` is the source's at `position`, which has a symbol for each axis. `order` has the axes
  /// from outermost in the result's memory to innermost. Nothing if both sides run along the same
  /// axis, if the source has no runs, or if a tile would be over `mostElements`.
  static std::optional<Permutation> of(const Shape& shape, const Axes& order,
                                       const Coordinates& position, Expr offset, Sectors sectors,
                                       int64_t mostElements);

  int64_t tiles() const;
  int64_t tileElements() const;

  struct Element {
    Coordinates at;
    /// Where in the tile it is staged.
    Expr slot;
  };
  /// Counting a tile's elements forwards in that side's memory.
  Element elementOf(Expr tile, Side side, Expr index) const;

 private:
  struct Digit {
    int axis = 0;
    int64_t extent = 1;
    /// What one more of it adds to the coordinate, and to each side's offset.
    int64_t step = 1;
    int64_t sourceStride = 0;
    int64_t resultStride = 0;
    /// It divides the extent.
    int64_t inTile = 1;
    int64_t slotStride = 0;

    int64_t stride(Side side) const { return side == Side::Source ? sourceStride : resultStride; }
  };

  /// Indices of the digits, from that side's innermost.
  std::vector<size_t> orderOf(Side side) const;
  /// Widens the tile to a warp's worth of whole sectors, as far as that side is contiguous.
  /// Returns the run's length.
  int64_t takeRun(Side side, int64_t sector);
  void grow(int64_t mostElements);
  void assignSlots();

  int rank_ = 0;
  /// From the result's innermost.
  std::vector<Digit> digits_;
  /// The digit along which a warp strides through the slots.
  size_t across_ = 0;
};

}  // namespace salicon::cuda
