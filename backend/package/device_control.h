#pragma once

#include "backend/package/library.h"

// Which branches and loops a GPU could decide by itself. The host then never learns the value of
// their symbol, so nothing that the host computes may mention it.
namespace salicon {

/// For the ReadScalar at `read`, in a list of steps that ends at `end`. If its symbol only picks
/// one of two IfSteps in that list, with nothing but launches before them, the first one's index.
std::optional<int> armsDecidedBy(const TargetPlan& planned, const EntryPlan& entry, int read,
                                 int end);

/// Whether only kernels need the index of the LoopStep at `loop`, and can take it from its counter.
bool isCountedOnDevice(const TargetPlan& planned, int loop);

}  // namespace salicon
