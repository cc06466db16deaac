#pragma once

#include "runtime/core/handles.h"

/// The interface's `wait`, for a caller that has entered the context.
salicon_status waitForRuns(salicon_context* context);
