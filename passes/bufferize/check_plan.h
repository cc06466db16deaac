#pragma once

#include "ir/plan/plan.h"

namespace salicon {

/// Throws std::logic_error if a step could find a value overwritten, or a buffer lies outside its
/// region. It works from the steps and the offsets alone, and trusts no lifetime that was recorded.
void checkPlan(const Plan& plan);

}  // namespace salicon
