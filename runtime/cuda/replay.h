#pragma once

#include "runtime/cuda/launcher.h"

/// An entry's steps as one CUDA graph: a chain with a node for every launch that any run could
/// make. A run walks the steps as always, but its launches only bring their nodes up to date, and
/// switch off those that they pass over. So new pointers and shapes need no new graph.
typedef struct Replay Replay;

/// Sets `replay` to null if a step waits for data, or if a loop is too long to unroll. Whatever it
/// sets it to must be destroyed, even if it fails. The graph is uploaded on `stream`.
CUresult replayCreate(const Device* device, Launcher* launcher, const SaliconEntry* entry,
                      CUstream stream, Replay** replay);
void replayDestroy(Replay* replay);

/// A run calls these three in turn, with its launches in order. Nothing runs before the last.
void replayStart(Replay* replay);
CUresult replayAdd(Replay* replay, const Launch* launch);
CUresult replayFinish(Replay* replay, CUstream stream);
