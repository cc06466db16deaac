#pragma once

#include "backend/common/matmul.h"

// A tile of registers is as wide as a panel of its weights, unless a fleet of processors shares
// those. Then a tile may span several panels, or a part of one.
namespace salicon::cpu {

/// The width of a fleet's panels: a cache line of F32, and a multiple of every vector.
inline constexpr int64_t kColumnsOfFleet = 16;

inline bool fitsPanels(int64_t tileWidth, int64_t panelWidth) {
  return tileWidth % panelWidth == 0 || panelWidth % tileWidth == 0;
}

/// The column to read for the one at `offset` in a tile. A tile that reaches past the last panel
/// reads that one again, for results that it does not write.
inline Expr columnInPanels(const Matmul& matmul, Expr firstColumn, int64_t tileWidth,
                           int64_t offset) {
  const std::optional<Panel> panel = matmul.rhsNeeds().panel;
  if (!panel || offset < panel->n) return firstColumn + offset;
  const Expr panels = ceilDiv(matmul.n(), panel->n);
  if (isMultipleOf(panels, tileWidth / panel->n)) return firstColumn + offset;
  return min(floorDiv(firstColumn + offset, panel->n), panels - 1) * panel->n + offset % panel->n;
}

}  // namespace salicon::cpu
