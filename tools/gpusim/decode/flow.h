// Two analyses of a decoded kernel's control flow.
#pragma once

#include "tools/gpusim/state/kernel.h"

namespace salicon::gpusim {

/// Ranks instructions so that a join comes after both arms of its branch, wherever nvcc put them.
void rankInstructions(Kernel& kernel);

/// Lets values that are never alive together share a row. PTX names thousands of registers where a
/// few hundred are alive, and only the latter fit the host's first-level cache.
void packRows(Kernel& kernel);

}  // namespace salicon::gpusim
