#pragma once

#include "runtime/core/handles.h"

// A kernel whose Check fails writes its number to a word in the arena.

/// Captured runs use the next word, which is padding, so that a launch of the caller's graph cannot
/// erase an enqueued run's failure.
void* statusWord(const salicon_context* context);

/// Forgets the checks that have failed.
salicon_status clearChecks(salicon_context* context);

/// Waits for all that is enqueued, and fails if a check has.
salicon_status awaitChecks(salicon_context* context);

/// For a captured run: has each launch of the caller's graph copy its checks' result to the host.
salicon_status captureChecks(salicon_context* context);
/// Fails, once, if a check did in the last such launch to finish.
salicon_status takeCapturedChecks(salicon_context* context);
