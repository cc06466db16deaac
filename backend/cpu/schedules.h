#pragma once

#include "backend/schedule/lowering.h"
#include "ir/target.h"

namespace salicon::cpu {

/// The lanes of a vector register of F32, narrowed while half of them would cover `extent`.
int lanesFor(const CpuTarget& target, int64_t extent);

/// Vector loops over any group: elementwise, Concat, Reduce, and contractions that suit no tiles.
void lowerLoops(Lowering& lowering, const CpuTarget& target);

/// Schedule::VectorTiles.
void lowerVectorTiles(Lowering& lowering, const CpuTarget& target);

}  // namespace salicon::cpu
