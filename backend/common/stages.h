#pragma once

#include "backend/common/lowering.h"

namespace salicon {

/// Lets the Reader read the Concats, Normalizations and Reduces that are earlier stages of the
/// group. Whoever wants an element computes it, with a loop over its row if it needs one.
void computeStagesOnDemand(Lowering& lowering);

}  // namespace salicon
