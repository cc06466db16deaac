#pragma once

#include "runtime/core/tables.h"

// Only plans.c names the library's plans. All other code reaches a plan through its model, or
// through a context or a device of that model.

/// Picks the plan that the options' device can run, or says why there is none.
salicon_status choosePlan(const salicon_options* options, const SaliconPlan** plan,
                          salicon_message* why);

/// False for another library's.
bool isOwnPlan(const SaliconPlan* plan);
