#pragma once

#include "backend/common/kernel_template.h"

namespace salicon {

/// One for a group whose anchor is a Scan or a Scatter, and otherwise none.
KernelCandidates linesCandidates(const Group& group);

/// The kernel of such a group on every target. Each of a task's `threads` threads takes whole
/// lines along the anchor's axis, about `elementsPerThread` elements in all, and walks each in
/// order.
void lowerLines(Lowering& lowering, int threads, int64_t elementsPerThread);

}  // namespace salicon
