#pragma once

#include <set>

#include "ir/plan/plan.h"

namespace salicon {

/// The buffers of state whose old values a run may have destroyed by the time that it fails. State
/// that is only appended to is not among them, since its old extents hide the new rows.
std::set<BufferId> overwrittenStateOf(const Plan& plan);

}  // namespace salicon
