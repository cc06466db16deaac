#pragma once

#include "runtime/core/handles.h"

// State is what a context keeps between runs. Kernels write its elements in place, so all that is
// left to the runtime is its shape: the held dimensions.

/// Leaves the state as zeros, with no dimension bound. The context has no run pending.
salicon_status resetState(salicon_context* context);

static inline int64_t* heldBy(const salicon_context* context, size_t slot) {
  return context->held + slot * context->plan->maxHeld;
}

/// Binds the dimensions that the inputs have not, and checks that those that they have agree with
/// the state. `extents` are what a slot holds, or null for one that has been reset.
salicon_status bindState(salicon_context* context, const SaliconEntry* entry,
                         const int64_t* extents);

/// Checks that the state will stay within its bounds, as far as can be known before the steps.
salicon_status checkStateFits(salicon_context* context, const SaliconEntry* entry);

/// Checks that every run leaves the extents as it found them. A captured run has them as constants.
salicon_status checkStateReplays(salicon_context* context, const SaliconEntry* entry);

/// Takes the extents that the steps just walked leave, provided that all are within their bounds.
salicon_status advanceState(salicon_context* context, const SaliconEntry* entry, size_t slot);

/// Keeps or takes back every advance since the last call.
void commitState(salicon_context* context, bool succeeded);
