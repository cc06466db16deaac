#pragma once

#include "runtime/core/handles.h"

// Calls that would race are refused with SALICON_BUSY. Waiting instead would hide the mistake, and
// leave the order of the two calls to chance.

/// Each function of the interface that takes a context does its work between these two. The second
/// returns `status`.
salicon_status enterContext(salicon_context* context);
salicon_status leaveContext(salicon_context* context, salicon_status status);

/// Claims the model's variables until the call ends, or for work on a GPU until it is waited for.
salicon_status claimVariables(salicon_context* context, Access access);
/// The same for a run that is only enqueued. Runs on one stream follow one another.
salicon_status claimVariablesOnStream(salicon_context* context, Access access, void* stream);
void releaseVariables(salicon_context* context);
