#pragma once

#include "ir/graph/graph.h"
#include "ir/plan/target.h"

namespace salicon::cuda {

/// What the cost model expects of a Contract that has tiles: the cycles of the busiest
/// multiprocessor, at the upper bounds of the dimensions and without the fused work.
double estimateCycles(Value contract, const CudaTarget& target);

}  // namespace salicon::cuda
