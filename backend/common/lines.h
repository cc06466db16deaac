#pragma once

#include "backend/common/lowering.h"

namespace salicon {

/// Whether the group's anchor is a Scan or a Scatter, whose work along one axis has an order.
bool worksInLines(const Group& group);

/// The kernel of such a group on every target. Each of a task's `threads` threads takes whole
/// lines along the anchor's axis, about `elementsPerThread` elements in all, and walks each in
/// order.
void lowerLines(Lowering& lowering, int threads, int64_t elementsPerThread);

}  // namespace salicon
