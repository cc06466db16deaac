#pragma once

#include "runtime/handles.h"

/// Enqueues the entry's steps, for the values and the addresses that the context has bound. It
/// waits for the device wherever a step needs a value from it.
salicon_status walkSteps(salicon_context* context, const SaliconEntry* entry);

/// Whether data decides a branch, the end of a loop or an extent among the steps.
bool waitsForData(SaliconSteps steps);

/// Enqueues one step, as `walkSteps` does.
salicon_status launchKernel(salicon_context* context, const SaliconLaunch* step);

/// Where kernels find the buffer.
void* addressOf(const salicon_context* context, const SaliconArgument* argument);

/// Forgets the checks that have failed.
salicon_status clearChecks(salicon_context* context);

/// Waits for all that is enqueued, and fails if a check has.
salicon_status awaitChecks(salicon_context* context);

/// For a captured run: has each launch of the caller's graph copy its checks' result to the host.
salicon_status captureChecks(salicon_context* context);
/// Fails, once, if a check did in the last such launch to finish.
salicon_status takeCapturedChecks(salicon_context* context);
