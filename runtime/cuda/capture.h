#pragma once

#include "runtime/cuda/gpu.h"

/// A context's external calls as graphs, for its own graphs to hold.
typedef struct Captures Captures;

/// For a context that has chosen its external calls. Null if the host has no memory for it.
Captures* capturesCreate(const Device* device, salicon_context* context);
/// The other library may remember the stream of a capture, so it must be closed before this.
void capturesDestroy(Captures* captures);

/// Whether the other library does the launch.
bool isExternal(const Captures* captures, const SaliconLaunch* step);

/// For such a launch. Null if a graph could not repeat it in every run.
CUgraph captureCall(Captures* captures, const SaliconLaunch* step);
