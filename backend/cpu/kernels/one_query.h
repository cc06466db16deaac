#pragma once

#include "backend/common/lowering.h"
#include "ir/plan/target.h"

namespace salicon::cpu {

/// Computes and writes an Attention's results for one query, as a decoder's step needs. `query` is
/// its position among all the axes but the last.
void attendOneQuery(Lowering& lowering, const Coordinates& query, const CpuTarget& target);

}  // namespace salicon::cpu
