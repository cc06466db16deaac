#pragma once

#include "ir/plan/plan.h"

namespace salicon {

/// Throws std::logic_error if a launch writes over a value between its definition and its last use.
/// A value that a Loop captures is in use until the last iteration ends, and buffers that name the
/// same input or output are the same memory.
void checkHazards(const Plan& plan);

}  // namespace salicon
