#pragma once

#include <set>

#include "ir/plan/plan.h"

namespace salicon {

/// The buffers of state whose old values a run may have destroyed by the time that it fails. State
/// that is only appended to is not among them, since its old extents hide the new rows.
std::set<BufferId> overwrittenStateOf(const Plan& plan);

/// Whether every run of the first entry leaves all the state's elements where they were.
bool stateOnlyGrows(const Plan& plan);

}  // namespace salicon
