#pragma once

#include "ir/kernel/kernel.h"

namespace salicon::cuda {

/// Replaces GELU and the logistic function by short forms, where all that becomes of their results
/// is to be scaled and rounded to F16 or BF16. A short form's relative error is under a twentieth
/// of that rounding's.
void shortenNarrowMath(kernel::Kernel& kernel);

}  // namespace salicon::cuda
