#include "backend/cuda/tile/tile_order.h"

#include <algorithm>
#include <utility>

namespace salicon::cuda {

Coordinates tileAt(kernel::Builder& b, const Matmul& matmul, const Tile& tile, Expr index,
                   int64_t cachedBytes) {
  const Shape grid = matmul.grid(tile);
  const bool downRows = upperBound(matmul.n()) > upperBound(matmul.m());
  const Expr fast = grid[downRows ? 1 : 2];
  const Expr slow = grid[downRows ? 2 : 1];
  const int64_t lineBytes = upperBound(matmul.k()) * bytesOf(matmul.operandType());
  const int64_t band =
      tilesIn(std::max(cachedBytes / lineBytes, kNarrowestBand), downRows ? tile.m : tile.n);

  Coordinates at = unflatten(index, Shape{grid[0], slow, fast});
  if (band < upperBound(fast)) {
    const Expr within = mod(index, slow * fast);
    const Expr start = b.bind("band", floorDiv(within, slow * band) * band, fast);
    const Expr width = b.bind("lastInBand", min(band, fast - start) - 1, band) + 1;
    const Expr inBand = mod(within, slow * band);
    at[1] = b.bind("alongBand", floorDiv(inBand, width), slow);
    at[2] = b.bind("acrossBand", start + mod(inBand, width), fast);
  }
  if (downRows) std::swap(at[1], at[2]);
  return at;
}

}  // namespace salicon::cuda
