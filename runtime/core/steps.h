#pragma once

#include "runtime/core/handles.h"

/// Enqueues the entry's steps, for the values and the addresses that the context has bound. It
/// waits for the device wherever a step needs a value from it.
salicon_status walkSteps(salicon_context* context, const SaliconEntry* entry);

/// Enqueues one step, as `walkSteps` does.
salicon_status launchKernel(salicon_context* context, const SaliconLaunch* step);

/// Where kernels find the buffer.
void* addressOf(const salicon_context* context, const SaliconArgument* argument);
