#pragma once

#include <vector>

#include "ir/tensor.h"
#include "runtime/salicon.h"
#include "tools/saliconc/commands.h"

namespace salicon {

/// Throws Error for a code that only a newer compiler knows.
DType elementTypeOf(int32_t code);

/// A tensor for each of the entry's inputs: the file that `--input` names, or else seeded values,
/// which it announces on standard error.
std::vector<Tensor> gatherInputs(const salicon_entry_info& entry, const SessionFlags& flags);

}  // namespace salicon
