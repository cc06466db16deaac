#pragma once

#include <string>

#include "backend/package/c_arrays.h"
#include "ir/plan/plan.h"

namespace salicon {

/// The initialisers of a SaliconPlan's fields that describe the state, its slots and a decoder's
/// chunks.
std::string stateFields(const Plan& plan, CArrays& arrays);

}  // namespace salicon
